import { serve } from "gopark/threads";
import * as work from "./work.js";

serve({
  ...work,
  async produce(out, count) {
    for (let i = 0; i < count; i++) await out.send(i);
    out.close();
  },
  async produceAll(out, count) {
    await out.sendAll(Array.from({ length: count }, (_, i) => i));
    out.close();
  },
});
