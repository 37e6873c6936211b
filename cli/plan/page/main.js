// Draws the page, and again when another bucket is picked or its width changes.

function drawCharts() {
  drawLengths();
  drawMemory();
  drawGraph();
}

function pickBucket(index) {
  Object.assign(view, {bucket: index, step: unpackStep(plan.buckets[index]), node: null});
  byId('bucket').value = index;
  foldGraph();
  drawBuckets();
  drawLayers();
  drawCharts();
}

drawHeader();
view.openLayers.add('.encoder');
pickBucket(view.bucket);

byId('bucket').addEventListener('change', (event) => pickBucket(Number(event.target.value)));
byId('unfold').addEventListener('click', () => {
  for (const {key, kernel} of visibleNodes())
    if (kernel === undefined) view.openFolders.add(key);
  drawGraph();
});
byId('fold').addEventListener('click', () => {
  foldGraph();
  drawGraph();
});

let drawnWidth = document.body.clientWidth;
new ResizeObserver(() => {
  if (document.body.clientWidth === drawnWidth) return;
  drawnWidth = document.body.clientWidth;
  requestAnimationFrame(drawCharts);
}).observe(document.body);
