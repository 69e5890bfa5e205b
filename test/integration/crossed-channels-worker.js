import { background, batches, Chan, merge, withCancel } from "gopark";
import { serve } from "gopark/threads";

serve({
  async batchUp(ctx, a, b, out) {
    for await (const batch of batches(merge([a, b], ctx), { size: 4, linger: Infinity, ctx })) {
      await out.send(batch);
    }
  },

  async linger(ch) {
    return (await batches(ch, { size: 10, linger: 10 }).next()).value;
  },

  async takeSome(ch) {
    const [ctx, cancel] = withCancel(background());
    const taken = [];
    try {
      for await (const value of Chan.from(ch, { ctx })) if (taken.push(value) === 3) cancel();
    } catch (error) {
      return { taken, error: error.name };
    }
  },
});
