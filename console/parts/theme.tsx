import type { VNode } from "preact";
import { Icon } from "./icons.tsx";

const THEME = "theme";

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

/** Switching back to the system's theme follows the system again. */
function switchTheme(): void {
  if (localStorage.getItem(THEME)) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

export function ThemeButton(): VNode {
  const label = "Switch between light and dark";
  return (
    <button class="quiet" aria-label={label} title={label} onClick={switchTheme}>
      <Icon name="theme" />
    </button>
  );
}
