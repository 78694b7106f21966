import { z } from "zod";

// A Worker may compile code while it starts but not later, which misleads zod's own check. This must load first.
// A schema that every request or chunk of a busy route passes is compiled at the start instead, with `z.compile`.
z.config({ jitless: true });
