// The header, the data's lengths and the buckets.

const bucketName = (bucket) => `${asSeconds(bucket.seconds)} × ${counted(bucket.tokens, 'token')}`;
const allRows = [...plan.buckets.map((bucket) => bucket.rows), plan.misfits];
const rowCount = sumOf(allRows.map((rows) => rows.count));

function drawHeader() {
  byId('model').textContent = plan.model;
  byId('subtitle').textContent =
      `A ${plan.decoder} model, planned by stapes ${plan.version} for ${plan.arch} in ${plan.precision}`;
  const parameters = sumOf(Object.values(plan.parameters));
  const figures = [
    ['Parameters', parameters > 0 ? asCount(parameters) : ''],
    ['Peak memory', asBytes(plan.peakBytes)],
    ['State and constants', asBytes(plan.permanentBytes)],
    ['Buckets', asCount(plan.buckets.length)],
    ['Padding', asPercent(plan.padding)],
  ];
  byId('figures').append(
      ...figures.filter(([, value]) => value !== '')
          .map(([name, value]) => html('div', {}, html('dt', {}, name), html('dd', {}, value))));
  byId('lengths-note')
      .append(
          rowCount > 0 ?
              `The data's ${counted(rowCount, 'row')} by length. Each is padded to its bucket's edge. ` :
              'There is no data. With --data MANIFEST, its lengths are shown between these edges.');
  if (plan.misfits.count > 0)
    byId('lengths-note')
        .append(html('span', {class: 'warning'}, `No bucket holds ${counted(plan.misfits.count, 'row')}.`));
  byId('bucket').append(
      ...plan.buckets.map((bucket, index) => html('option', {value: index}, bucketName(bucket))));
}

function drawLengths() {
  const binCount = plan.misfits.bins.length, binSeconds = plan.longestSeconds / binCount;
  const totals = plan.misfits.bins.map((_, bin) => sumOf(allRows.map((rows) => rows.bins[bin])));
  const top = Math.max(1, maxOf(totals));
  const {root, x, y, valueAt} = startChart('lengths', {
    label: 'Rows by length, with the edges of the buckets',
    height: rowCount > 0 ? 220 : 80,
    right: plan.longestSeconds,
    top,
    formatX: asSeconds,
    formatY: (count) => rowCount > 0 ? asCount(count) : '',
  });
  const start = x(plan.buckets[view.bucket - 1]?.seconds ?? 0), end = x(plan.buckets[view.bucket].seconds);
  root.prepend(
      svg('rect', {class: 'picked', x: start, width: end - start, y: y(top), height: y(0) - y(top)}));
  const stacked = totals.map(() => 0), width = Math.max(1, x(binSeconds) - x(0) - 1);
  for (const rows of allRows) {
    const color = rows === plan.misfits ? 'var(--warning)' : 'var(--series-0)';
    rows.bins.forEach((count, bin) => {
      if (count === 0) return;
      const height = y(0) - y(count);
      root.append(svg(
          'rect',
          {class: 'bin', x: x(bin * binSeconds), width, y: y(stacked[bin] += count), height, fill: color}));
    });
  }
  let labelled = Infinity;
  for (const {seconds} of [...plan.buckets].reverse()) {
    root.append(svg('line', {class: 'edge', x1: x(seconds), x2: x(seconds), y1: y(0), y2: 6}));
    if (labelled - x(seconds) < 52) continue;
    labelled = x(seconds);
    root.append(
        svg('text', {class: 'strong', x: labelled - 4, y: 15, 'text-anchor': 'end'}, asSeconds(seconds)));
  }
  root.addEventListener('pointermove', (event) => {
    const bin = Math.floor(valueAt(event) / binSeconds);
    if (rowCount === 0 || totals[bin] === undefined) return hideTip();
    showTip(event, [
      `${asSeconds(bin * binSeconds)} to ${asSeconds((bin + 1) * binSeconds)}: ${counted(totals[bin], 'row')}`
    ]);
  });
  root.addEventListener('click', (event) => {
    const index = plan.buckets.findIndex((bucket) => bucket.seconds >= valueAt(event));
    if (index >= 0) pickBucket(index);
  });
}

function drawBuckets() {
  const titles =
      ['Bucket', 'Batch', ...rowCount > 0 ? ['Rows', 'Padding'] : [], ...METRICS.map(({title}) => title)];
  const rowOf = (bucket, index) => ({
    attributes: {class: index === view.bucket ? 'picked' : '', click: () => pickBucket(index)},
    cells: [
      bucketName(bucket),
      asCount(bucket.batch),
      ...rowCount > 0 ? [asCount(bucket.rows.count), asPercent(bucket.rows.padding)] : [],
      ...METRICS.map(({format}, metric) => format(bucket.step[metric])),
    ],
  });
  fillTable('buckets', titles, 1, plan.buckets.map(rowOf));
}
