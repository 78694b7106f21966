import Mustache from "mustache";
import { plain } from "../terminal/output.ts";
import type { Check } from "./smoke.ts";

const TEMPLATE = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="recipes" tests="{{checks.length}}" failures="{{failures}}">
    {{#checks}}
    <testcase classname="{{recipe}}" name="{{check}}" time="{{seconds}}">{{^passed}}<failure>{{detail}}</failure>{{/passed}}</testcase>
    {{/checks}}
  </testsuite>
</testsuites>`;

export function junit(checks: Check[]): string {
  const failures = checks.filter(({ passed }) => !passed).length;
  // XML has no way to write most control characters.
  const printable = checks.map((check) => ({ ...check, detail: plain(check.detail) }));
  return Mustache.render(TEMPLATE, { checks: printable, failures });
}
