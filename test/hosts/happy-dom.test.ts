// @vitest-environment happy-dom
import * as gopark from "gopark";
import { test, vi } from "vitest";
import checks from "./checks.cjs";

checks(test, vi, gopark);
