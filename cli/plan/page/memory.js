// Memory over the step, and the largest buffers.

const familyOf = (layer) => layer.replace(/_[1-9]\d*(?=\.|$)/g, '');

// The families of layers that hold most, and then all others as one.
function memorySeries() {
  const SHOWN = 7, families = new Map();
  for (const buffer of view.step.buffers) {
    const name = familyOf(buffer.layer);
    if (!families.has(name)) families.set(name, []);
    families.get(name).push(buffer);
  }
  const ranked = [...families].map(([name, buffers]) => ({name, buffers, most: maxOf(heldBy(buffers))}));
  ranked.sort((left, right) => right.most - left.most);
  const series = ranked.slice(0, SHOWN).map((one, index) => ({...one, color: `var(--series-${index})`}));
  const rest = ranked.slice(SHOWN).flatMap(({buffers}) => buffers);
  if (rest.length > 0) series.push({name: 'all other layers', buffers: rest, color: 'var(--series-rest)'});
  return series.map((one) => ({...one, held: heldBy(one.buffers)}));
}

function drawLargestBuffers(series) {
  const SHOWN = 12, {buffers, moments} = view.step;
  const rowOf = (buffer) => {
    const color = series.find((one) => one.buffers.includes(buffer)).color;
    const life =
        `left: ${100 * buffer.first / moments}%; width: ${100 * (buffer.last + 1 - buffer.first) / moments}%`;
    const bar = html('div', {class: 'life'}, html('span', {style: `${life}; background: ${color}`}));
    return {
      cells:
          [[swatch(color), buffer.layer], [buffer.type, ' ', quiet(buffer.name)], asBytes(buffer.bytes), bar]
    };
  };
  const largest = [...buffers].sort((left, right) => right.bytes - left.bytes).slice(0, SHOWN);
  fillTable('buffers', ['Layer', 'Value', 'Size', 'When it lives'], 2, largest.map(rowOf));
}

function drawMemory() {
  const {moments, kernels, costs} = view.step, series = memorySeries(), total = heldBy(view.step.buffers);
  const peak = maxOf(total), arena = costs[MEMORY];
  const kernelAt = (moment) => kernels.find((kernel) => kernel.moment >= moment) ?? kernels.at(-1);
  const {root, x, y, valueAt} = startChart('memory', {
    label: 'Working memory at each command of the step, by layer',
    height: 280,
    right: moments,
    top: arena,
    formatX: asCount,
    formatY: (bytes) => asBytes(bytes).replace(/\.0+ /, ' '),
    leastStepX: 1,
  });
  // Each band is drawn from the axis up, over the higher ones, so that no seams show between them.
  const reach = Float64Array.from(total);
  for (const {held, color} of [...series].reverse()) {
    const steps = Array.from(reach, (bytes, moment) => `V${y(bytes).toFixed(1)}H${x(moment + 1).toFixed(1)}`);
    root.append(svg('path', {class: 'band', d: `M${x(0)} ${y(0)}${steps.join('')}V${y(0)}Z`, fill: color}));
    held.forEach((bytes, moment) => reach[moment] -= bytes);
  }
  const cursor = svg('line', {class: 'cursor', y1: y(0), y2: y(arena), visibility: 'hidden'});
  root.append(
      svg('line', {class: 'edge', x1: x(0), x2: x(moments), y1: y(arena), y2: y(arena)}),
      svg('text', {class: 'strong', x: x(moments), y: y(arena) - 6, 'text-anchor': 'end'},
          `${asBytes(arena)} planned`),
      cursor);
  root.addEventListener('pointerleave', () => cursor.setAttribute('visibility', 'hidden'));
  root.addEventListener('pointermove', (event) => {
    const moment = Math.max(0, Math.min(moments - 1, Math.floor(valueAt(event))));
    fill(cursor, {x1: x(moment + 0.5), x2: x(moment + 0.5), visibility: 'visible'}, []);
    const parts = series.filter(({held}) => held[moment] > 0).reverse();
    showTip(event, [
      html('b', {}, `${asBytes(total[moment])} during ${kernelAt(moment).layer}`),
      ...parts.map(({name, held, color}) => [swatch(color), `${asBytes(held[moment])} `, quiet(name)]),
    ]);
  });
  byId('memory-note').textContent =
      `Working memory at each command, by the layer that it belongs to. It is fullest, ` +
      `with ${asBytes(peak)}, during ${
          kernelAt(total.indexOf(peak)).layer}. State and constants come on top.`;
  byId('memory-legend').replaceChildren(...series.map(({name,
                                                        color}) => html('li', {}, swatch(color), name)));
  drawLargestBuffers(series);
}
