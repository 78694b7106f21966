import type { VNode } from "preact";

interface Props {
  label: string;
  value: string;
  /** Values, or pairs of a value and its name. */
  options: (string | [string, string])[];
  onChange: (value: string) => void;
}

export function Choice({ label, value, options, onChange }: Props): VNode {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  // A value from the address bar is shown even if it is not on offer.
  if (!pairs.some(([offered]) => offered === value)) pairs.push([value, value]);
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {pairs.map(([offered, name]) => (
        <option key={offered} value={offered}>
          {name}
        </option>
      ))}
    </select>
  );
}
