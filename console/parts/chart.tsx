/** Stacked bars by day. Positions are percentages, so the bars fit any width and the type keeps its size. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";

/** As many as the style sheet has colours. */
export const SERIES = 6;

interface Props {
  label: string;
  days: string[];
  series: { name: string; values: number[] }[];
  show: (value: number) => string;
}

const dayName = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

function percent(share: number): string {
  return `${share * 100}%`;
}

/** Round steps from zero to `most` or just past it. */
function ticksUpTo(most: number): number[] {
  // Nobody has had half a run.
  const power = Math.max(10 ** Math.floor(Math.log10(most / 4)), Number.isInteger(most) ? 1 : 0);
  const step = power * ([1, 2, 5].find((factor) => factor * power * 4 >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

export function Chart({ label, days, series, show }: Props): VNode {
  const last = days.length - 1;
  const [picked, pick] = useState(Infinity);
  const chosen = Math.min(picked, last);
  const upTo = (day: number, layers: number): number =>
    series.slice(0, layers).reduce((sum, { values }) => sum + (values[day] ?? 0), 0);
  const ticks = ticksUpTo(Math.max(...days.map((_, day) => upTo(day, series.length))) || 4);
  const top = ticks.at(-1) ?? 1;
  const nameOf = (day: number): string => dayName.format(new Date(days[day] ?? 0));
  const step = ({ key }: KeyboardEvent): void => {
    if (key === "ArrowLeft") pick(Math.max(0, chosen - 1));
    if (key === "ArrowRight") pick(chosen + 1);
  };
  return (
    <figure class="chart">
      <svg role="img" aria-label={`${label}. The arrow keys choose a day.`} tabIndex={0} onKeyDown={step}>
        {ticks.map((tick) => (
          <g key={tick}>
            <line x1="0" x2="100%" y1={percent(1 - tick / top)} y2={percent(1 - tick / top)} />
            <text x="-8" y={percent(1 - tick / top)} dy="4" text-anchor="end">
              {show(tick)}
            </text>
          </g>
        ))}
        {days.map((date, day) => (
          <g key={date} class={day === chosen ? "chosen" : undefined} onPointerEnter={() => pick(day)}>
            <rect class="day" x={percent(day / days.length)} width={percent(1 / days.length)} height="100%" />
            {series.map(({ name, values }, layer) => (
              <rect
                key={name}
                class={`series-${layer}`}
                x={percent((day + 0.15) / days.length)}
                width={percent(0.7 / days.length)}
                y={percent(1 - upTo(day, layer + 1) / top)}
                height={percent((values[day] ?? 0) / top)}
              />
            ))}
            {(last - day) % Math.ceil(days.length / 5) === 0 && (
              <text x={percent((day + 0.5) / days.length)} y="100%" dy="18" text-anchor="middle">
                {nameOf(day)}
              </text>
            )}
          </g>
        ))}
      </svg>
      <figcaption aria-live="polite">
        <strong>{nameOf(chosen)}</strong>
        {series.map(({ name, values }, layer) => (
          <span key={name} class={`key series-${layer}`}>
            {name} <span class="muted">{show(values[chosen] ?? 0)}</span>
          </span>
        ))}
      </figcaption>
    </figure>
  );
}
