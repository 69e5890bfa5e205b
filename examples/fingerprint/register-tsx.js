// Lets the worker threads load TypeScript.
import { register } from "tsx/esm/api";

register();
