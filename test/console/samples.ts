export const PATCH = `--- a/tides.ts
+++ b/tides.ts
@@ -1,2 +1,2 @@
-const offset = 5;
+const offset = 50;
 export const high = base + offset;
`;

/** One second of 8-bit mono WAV. */
export function silence() {
  const rate = 8000;
  const words = (...values: number[]) => Buffer.from(new Uint32Array(values).buffer);
  const format = words(16, 0x1_0001, rate, rate, 0x8_0001);
  const parts = ["RIFF", words(36 + rate), "WAVEfmt ", format, "data", words(rate), Buffer.alloc(rate, 128)];
  return Buffer.concat(parts.map((part) => Buffer.from(part)));
}

/** Tries to run script, to load from `outside`, to link into the gateway and to widen the page. */
export function hostileText(outside: string) {
  return [
    `<script>alert(1)</script><img src="${outside}/img" onerror="alert(2)">${"W".repeat(400)}`,
    `<iframe src="${outside}/frame"></iframe><link rel="stylesheet" href="${outside}/css">`,
    `<style>@import "${outside}/import";</style><meta http-equiv="refresh" content="0;url=${outside}/away">`,
    `<svg onload="alert(3)"><image href="${outside}/svg"/></svg>`,
    `![pixel](${outside}/pixel.png) ![own](/healthz) ![inline](data:image/png;base64,AAAA)`,
    `[script](javascript:alert(4)) [cased](JaVaScRiPt&colon;alert(5)) [own](/api/me) [page](#/runners) [bare](//127.0.0.1/)`,
    `[titled](${outside}/a "\\" onmouseover=\\"alert(6)") <javascript:alert(7)>`,
    '```"><script>alert(8)</script>\ncode\n```',
    `| ${"wide | ".repeat(40)}\n|${"---|".repeat(40)}\n| ${"cell | ".repeat(40)}`,
  ].join("\n\n");
}
