import "./zod-setup.ts";
import { render } from "preact";
import { App } from "./app.tsx";
import { applyTheme } from "./parts/theme.tsx";

applyTheme();
render(<App />, document.body);
