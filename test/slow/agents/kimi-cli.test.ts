import { describeContract } from "#test/runner/adapters/contract.ts";
import { PROGRAMS } from "#test/runner/adapters/programs.ts";

describeContract(PROGRAMS.kimi);
