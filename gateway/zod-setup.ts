import { z } from "zod";

// A Worker may compile code while it starts but not later, which misleads zod's own check. This must load first.
z.config({ jitless: true });
