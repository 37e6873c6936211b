// Cost by layer, as a table that folds.

function layerTree() {
  const branch = (name, path) =>
      ({name, path, children: new Map(), costs: METRICS.map(() => 0), parameters: 0, buffers: []});
  const root = branch('The whole step', '');
  const branchesTo = (layer) => layer.split('.').reduce((line, name) => {
    const {children, path} = line.at(-1);
    if (!children.has(name)) children.set(name, branch(name, `${path}.${name}`));
    return [...line, children.get(name)];
  }, [root]);
  for (const {name, costs} of view.step.layers)
    for (const node of branchesTo(name)) node.costs = node.costs.map((sum, metric) => sum + costs[metric]);
  for (const [name, count] of Object.entries(plan.parameters))
    for (const node of branchesTo(name)) node.parameters += count;
  for (const buffer of view.step.buffers)
    for (const node of branchesTo(buffer.layer)) node.buffers.push(buffer);
  return root;
}

function drawLayers() {
  const root = layerTree(), rows = [];
  const shareCell = (amount, whole, format) => html(
      'td', {class: 'share', style: `--share: ${amount / Math.max(1, whole)}`},
      amount > 0 ? format(amount) : '');
  const addRows = (node, depth) => {
    const isOpen = node === root || view.openLayers.has(node.path);
    const click = () => {
      toggle(view.openLayers, node.path);
      drawLayers();
      [...byId('layers').querySelectorAll('button')].find((button) => button.value === node.path).focus();
    };
    const name = node !== root && node.children.size > 0 ?
        html(
            'button', {class: 'folder', type: 'button', value: node.path, 'aria-expanded': isOpen, click},
            node.name) :
        html('span', {class: node === root ? '' : 'leaf'}, node.name);
    name.style.marginLeft = `${18 * Math.max(0, depth - 1)}px`;
    node.costs[MEMORY] = maxOf(heldBy(node.buffers));
    const costs =
        METRICS.map(({format}, metric) => shareCell(node.costs[metric], root.costs[metric], format));
    rows.push({cells: [name, shareCell(node.parameters, root.parameters, asCount), ...costs]});
    if (isOpen) node.children.forEach((child) => addRows(child, depth + 1));
  };
  addRows(root, 0);
  fillTable('layers', ['Layer', 'Parameters', ...METRICS.map(({title}) => title)], 1, rows);
}
