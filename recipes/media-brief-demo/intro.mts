import { ease, seededRandom } from "./random.mts";

export const SECONDS = 4;
const RATE = 22_050;
const PEAK = 0.7;

const KEYS = [
  { name: "C major", hertz: 261.63 },
  { name: "D major", hertz: 293.66 },
  { name: "E flat major", hertz: 311.13 },
  { name: "F major", hertz: 349.23 },
  { name: "G major", hertz: 392 },
] as const;

/** In semitones. No two notes of a pentatonic scale clash, so any seed gives a tune. */
const SCALE = [-5, -3, 0, 2, 4, 7, 9, 12, 14, 16];

export function composeIntro(seed: string): { wav: Buffer; key: string; tempo: number } {
  const random = seededRandom(`intro ${seed}`);
  const key = random.pick(KEYS);
  const tempo = Math.round(random.between(104, 128));
  const quaver = 30 / tempo;
  const pitch = (semitones: number): number => key.hertz * 2 ** (semitones / 12);
  const samples = new Float32Array(RATE * SECONDS);

  let degree = random.pick([0, 1, 2]);
  for (const beat of random.pick([
    [0, 1, 2, 3, 4, 5],
    [0, 1, 2, 4, 5],
    [0, 2, 3, 4, 5],
  ])) {
    chime(samples, beat * quaver, pitch(SCALE[degree] ?? 0), random.between(0.7, 1));
    degree += degree < 3 ? random.pick([1, 2]) : degree > 6 ? random.pick([-1, -2]) : random.pick([-1, 1, 2]);
  }
  // The harmony moves from the fourth to the home chord, where the tune comes to rest.
  const home = 7 * quaver;
  for (const note of [-19, -7, -3]) swell(samples, 0, home + 0.3, pitch(note));
  for (const note of [-12, -5, 4]) swell(samples, home - 0.3, SECONDS, pitch(note));
  [0, 4, 7, 12].forEach((note, index) => chime(samples, home + index * 0.04, pitch(note), 0.55));
  echo(samples, 1.5 * quaver);
  return { wav: encodeWav(samples), key: key.name, tempo };
}

function sound(samples: Float32Array, start: number, end: number, wave: (time: number) => number): void {
  const first = Math.round(start * RATE);
  for (let at = first; at < Math.min(end * RATE, samples.length); at++) {
    samples[at] = (samples[at] ?? 0) + wave((at - first) / RATE);
  }
}

/** A struck note, whose brightness fades faster than its loudness. */
function chime(samples: Float32Array, start: number, hertz: number, loudness: number): void {
  sound(samples, start, start + 2.5, (time) => {
    const phase = 2 * Math.PI * hertz * time;
    const decay = Math.exp(-3 * time);
    return loudness * ease(0, 0.005, time) * decay * Math.sin(phase + decay * decay * Math.sin(3 * phase));
  });
}

function swell(samples: Float32Array, start: number, end: number, hertz: number): void {
  sound(samples, start, end, (time) => {
    const phase = 2 * Math.PI * hertz * time;
    return (
      0.09 * ease(0, 0.6, time) * ease(0, 0.6, end - start - time) * (Math.sin(phase) + 0.4 * Math.sin(phase * 2.003))
    );
  });
}

function echo(samples: Float32Array, delay: number): void {
  const lag = Math.round(delay * RATE);
  for (let at = lag; at < samples.length; at++) samples[at] = (samples[at] ?? 0) + 0.25 * (samples[at - lag] ?? 0);
}

/** Mono 16-bit PCM, brought to a fixed peak and faded out so that it ends without a click. */
function encodeWav(samples: Float32Array): Buffer {
  const gain = (PEAK * 32_767) / samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0);
  const wav = Buffer.alloc(44 + samples.length * 2);
  wav.write("RIFF", 0);
  wav.writeUInt32LE(wav.length - 8, 4);
  wav.write("WAVEfmt ", 8);
  wav.writeUInt32LE(16, 16); // length of the format
  wav.writeUInt16LE(1, 20); // PCM
  wav.writeUInt16LE(1, 22); // channels
  wav.writeUInt32LE(RATE, 24);
  wav.writeUInt32LE(RATE * 2, 28); // bytes a second
  wav.writeUInt16LE(2, 32); // bytes a sample
  wav.writeUInt16LE(16, 34); // bits a sample
  wav.write("data", 36);
  wav.writeUInt32LE(samples.length * 2, 40);
  samples.forEach((sample, at) => {
    wav.writeInt16LE(Math.round(sample * gain * ease(0, 0.7, SECONDS - at / RATE)), 44 + at * 2);
  });
  return wav;
}
