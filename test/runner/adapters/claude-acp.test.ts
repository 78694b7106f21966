import { describeContract } from "./contract.ts";
import { PROGRAMS } from "./programs.ts";

describeContract(PROGRAMS.claudeAcp);
