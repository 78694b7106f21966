/** The built Worker, with a count of each object's calls, rows and alarms. `GET /counts` gives them, and resets them. */
import worker, * as built from "../../../dist/gateway/worker.js";

let counts = {};

function add(object, what, amount = 1) {
  counts[object] ??= { calls: 0, messages: 0, alarms: 0, read: 0, written: 0 };
  counts[object][what] += amount;
}

function countStorage(object, storage) {
  const exec = storage.sql.exec.bind(storage.sql);
  storage.sql.exec = (...query) => {
    const cursor = exec(...query);
    const rows = cursor.toArray();
    add(object, "read", cursor.rowsRead);
    add(object, "written", cursor.rowsWritten);
    return { toArray: () => rows };
  };
  const setAlarm = storage.setAlarm.bind(storage);
  storage.setAlarm = (at) => {
    add(object, "written");
    return setAlarm(at);
  };
}

function counted(object, Base) {
  class Counted extends Base {
    constructor(state, env) {
      countStorage(object, state.storage);
      super(state, env);
    }
  }
  for (const name of Object.getOwnPropertyNames(Base.prototype).filter((each) => each !== "constructor")) {
    const what = { alarm: "alarms", webSocketMessage: "messages" }[name] ?? "calls";
    Counted.prototype[name] = function (...args) {
      add(object, what);
      return Base.prototype[name].apply(this, args);
    };
  }
  return Counted;
}

export const Conversation = counted("Conversation", built.Conversation);
export const Directory = counted("Directory", built.Directory);
export const Ledger = counted("Ledger", built.Ledger);
export const Pool = counted("Pool", built.Pool);

export default {
  fetch(request, env, context) {
    if (new URL(request.url).pathname !== "/counts") return worker.fetch(request, env, context);
    const taken = counts;
    counts = {};
    return Response.json(taken);
  },
};
