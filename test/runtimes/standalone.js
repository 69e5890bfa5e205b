import { scenarios } from "../go-oracle/scenarios.js";
import { check } from "./check.js";

console.log(await check(scenarios));
