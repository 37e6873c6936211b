// The plan that page.c has put in the page, and what of it is in view.
//
// Names are indices into `strings`, and costs are arrays in the order of METRICS. A bucket has
//   layers   [name, costs]
//   buffers  [layer, name, type, bytes, first moment or -1 if it takes no memory of its own, last moment]
//   kernels  [layer, part, kind, shape, fused ops, costs, runs, moment, loaded buffers, stored buffers]

const plan = JSON.parse(document.getElementById('plan').textContent);
const view = {
  bucket: plan.buckets.length - 1,
  step: null,
  openLayers: new Set(),
  openFolders: new Set(),
  node: null
};

const [FLOPS, MOVED, MEMORY, LAUNCHES, COLLECTIVES] = [0, 1, 2, 3, 4];
const METRICS = [
  {title: 'Arithmetic', format: asFlops},
  {title: 'Moved', format: asBytes},
  {title: 'Memory', format: asBytes},
  {title: 'Launches', format: asCount},
  {title: 'Collectives', format: asCount},
].slice(0, plan.buckets[0].step[COLLECTIVES] > 0 ? COLLECTIVES + 1 : COLLECTIVES);

// `flows` are the buffers that pass from one kernel to a later one.
function unpackStep(bucket) {
  const text = (index) => plan.strings[index];
  const buffers = bucket.buffers.map(
      ([layer, name, type, bytes, first, last]) =>
          ({layer: text(layer), name: text(name), type: text(type), bytes, first, last, writers: []}));
  const flows = [];
  const kernels =
      bucket.kernels.map(([layer, part, kind, shape, ops, costs, runs, moment, loads, stores], index) => {
        const kernel = {
          layer: text(layer),
          part: text(part),
          kind: text(kind),
          shape: text(shape),
          ops: text(ops),
          costs,
          runs,
          moment
        };
        kernel.loads = loads.map((number) => buffers[number]);
        kernel.stores = stores.map((number) => buffers[number]);
        for (const buffer of new Set(kernel.loads))
          flows.push(...buffer.writers.map((from) => ({from, to: index, buffer})));
        for (const buffer of new Set(kernel.stores)) buffer.writers.push(index);
        return kernel;
      });
  phasesOf(kernels).forEach(
      (phase, index) => kernels[index].path = [phase, ...kernels[index].layer.split('.')]);
  const working = buffers.filter((buffer) => buffer.first >= 0);
  const layers = bucket.layers.map(([name, costs]) => ({name: text(name), costs}));
  return {costs: bucket.step, moments: bucket.moments, layers, buffers: working, kernels, flows};
}

// The bytes that the buffers hold at each moment.
function heldBy(buffers) {
  const held = new Float64Array(view.step.moments + 1);
  for (const {bytes, first, last} of buffers) {
    held[first] += bytes;
    held[last + 1] -= bytes;
  }
  for (let moment = 1; moment < held.length; moment++) held[moment] += held[moment - 1];
  return held.subarray(0, view.step.moments);
}
