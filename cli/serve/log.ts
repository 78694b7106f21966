/** One log for gateway and runner: JSON lines on stdout, or short lines for people on stderr. */
import { pino, type Level, type Logger } from "pino";
import { isTable, type Table } from "../config/problems.ts";
import type { LogListener } from "../host/worker-process.ts";
import { note, oneLine } from "../terminal/output.ts";

interface Entry {
  time: string;
  level: string;
  msg?: string;
  source?: string;
}

function lineForPeople(json: string): string {
  const { time, level, msg = "", source: _, ...fields } = JSON.parse(json) as Entry;
  const show = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  const details = Object.entries(fields).map(([name, value]) => ` ${name}=${oneLine(show(value))}`);
  const label = level === "info" ? "" : `${level}: `;
  return `${new Date(time).toTimeString().slice(0, 8)} ${label}${msg}${details.join("")}`;
}

export function createLogger(json: boolean): Logger {
  return pino(
    { base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    json ? process.stdout : { write: (line: string) => note(lineForPeople(line)) },
  );
}

function fieldsOf(message: string): Table {
  try {
    const parsed: unknown = JSON.parse(message);
    return isTable(parsed) ? parsed : { msg: message };
  } catch {
    return { msg: message };
  }
}

/** The Worker prints JSON, and workerd itself plain text. */
export function gatewayLog(logger: Logger): LogListener {
  return (printedAs, message) => {
    const { level: named = printedAs, time: _, ...fields } = fieldsOf(message);
    const level = (["debug", "warn", "error"] satisfies Level[]).find((each) => each === named) ?? "info";
    logger[level]({ source: "gateway", ...fields });
  };
}
