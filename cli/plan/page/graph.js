// The fused graph: a row for each layer or kernel, with arcs for the buffers between them.

// A layer runs twice, so the graph is cut where the loss begins and where its gradient ends.
function phasesOf(kernels) {
  const inLoss = kernels.flatMap(({layer}, index) => layer === 'loss' ? [index] : []);
  const phaseOf = (index) => index < inLoss[0] ? 'Forward' :
      index > inLoss.at(-1)                    ? 'Backward and update' :
                                                 'Loss';
  return kernels.map((_, index) => inLoss.length > 0 ? phaseOf(index) : 'Forward');
}

// The rows that show for these kernels: a folder for each layer, and the kernels that have no deeper one.
// Fusion moves a few kernels far from their layer's others, so a folder stands where its middle one runs.
function visibleNodes(members = [...view.step.kernels.keys()], depth = 0, nodes = []) {
  const {kernels} = view.step, groups = new Map();
  for (const index of members) {
    const key =
        depth < kernels[index].path.length ? kernels[index].path.slice(0, depth + 1).join('.') : index;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(index);
  }
  const middleOf = ([, group]) => group[group.length >> 1];
  for (const [key, group] of [...groups].sort((left, right) => middleOf(left) - middleOf(right))) {
    const path = kernels[group[0]].path.slice(0, depth + 1), isOpen = view.openFolders.has(key);
    const what = typeof key === 'number' ?
        {kernel: kernels[key]} :
        {name: path.at(-1), title: path.slice(1).join('.') || path[0], isOpen};
    nodes.push({key, members: group, depth, ...what});
    if (isOpen) visibleNodes(group, depth + 1, nodes);
  }
  return nodes;
}

const costOf = (node, metric) => sumOf(node.members.map((index) => view.step.kernels[index].costs[metric]));

function nodeRow(node) {
  const {kernel} = node;
  const click = () => {
    if (kernel === undefined) toggle(view.openFolders, node.key);
    view.node = node.key;
    drawGraph();
    byId('graph').querySelector('.picked').focus({preventScroll: true});
  };
  const attributes = {
    class: node.key === view.node ? 'node picked' : 'node',
    type: 'button',
    style: `--depth: ${node.depth}`,
    click
  };
  const amounts = [FLOPS, MOVED].map(
      (metric) => html(
          'span', {class: 'amount'},
          costOf(node, metric) > 0 ? METRICS[metric].format(costOf(node, metric)) : ''));
  if (kernel === undefined) {
    const name = html('span', {class: 'folder', 'aria-expanded': node.isOpen}, node.name);
    const what = html('span', {class: 'what'}, name, quiet(` ${counted(node.members.length, 'kernel')}`));
    return html('button', {...attributes, 'aria-expanded': node.isOpen}, what, amounts);
  }
  const kind = html('span', {class: kernel.costs[FLOPS] > 0 ? 'kind product' : 'kind'}, kernel.kind);
  const what = html(
      'span', {class: 'what'}, `${kernel.part} ${kernel.shape.replace(/^\w+/, '')} `,
      kernel.runs > 1 ? `${asCount(kernel.runs)} times ` : '',
      quiet(kernel.ops === kernel.kind ? '' : kernel.ops));
  return html('button', attributes, kind, what, amounts);
}

// One arc for each pair of rows that buffers pass between. The further it goes, the wider it swings. Lengths
// and random keys go everywhere, so small buffers have arcs only for the row that is picked.
function drawArcs(nodes, picked, gutter) {
  const rowHeight = parseFloat(getComputedStyle(document.body).getPropertyValue('--row'));
  const rowOfKernel = [], arcs = new Map(), middle = (row) => (row + 0.5) * rowHeight, right = gutter - 4;
  const held = new Set(picked?.members), small = maxOf(view.step.buffers.map(({bytes}) => bytes)) / 2000;
  nodes.forEach(({members}, row) => members.forEach((index) => rowOfKernel[index] = row));
  for (const {from, to, buffer} of view.step.flows) {
    const role = held.has(from) === held.has(to) ? '' : held.has(to) ? 'incoming' : 'outgoing';
    const [top, bottom] = [rowOfKernel[from], rowOfKernel[to]].sort((left, right) => left - right);
    if (top < bottom && (role !== '' || buffer.bytes > small))
      arcs.set(`${top} ${bottom}`, {top, bottom, role});
  }
  const paths = [...arcs.values()]
                    .sort((left, right) => left.role.length - right.role.length)
                    .map(({top, bottom, role}) => {
                      const swing = 4 + (right - 8) * Math.log(bottom - top + 1) / Math.log(nodes.length);
                      const bend = Math.min(swing, (middle(bottom) - middle(top)) / 2), left = right - swing;
                      const d =
                          `M${right} ${middle(top)}Q${left} ${middle(top)} ${left} ${middle(top) + bend}` +
                          `V${middle(bottom) - bend}Q${left} ${middle(bottom)} ${right} ${middle(bottom)}`;
                      return svg('path', {class: role, d});
                    });
  const dots = [...new Set(rowOfKernel)].map((row) => svg('circle', {cx: right, cy: middle(row), r: 2.5}));
  return svg('svg', {width: gutter, height: nodes.length * rowHeight, 'aria-hidden': true}, paths, dots);
}

function bufferList(title, role, buffers) {
  const SHOWN = 10, largest = [...new Set(buffers)].sort((left, right) => right.bytes - left.bytes);
  const items = largest.slice(0, SHOWN).map(
      (buffer) => html(
          'li', {}, `${buffer.type}, ${asBytes(buffer.bytes)}`, html('br'),
          quiet(breakable(buffer.first < 0 ? buffer.name : `${buffer.name} in ${buffer.layer}`))));
  if (largest.length > SHOWN) items.push(html('li', {}, `and ${largest.length - SHOWN} smaller`));
  return largest.length > 0 ? [html('h4', {class: role}, title), html('ul', {}, items)] : [];
}

function drawDetails(node) {
  if (node === undefined) {
    byId('details').replaceChildren(
        quiet('Pick a layer or a kernel to see what it loads, computes and stores.'));
    return;
  }
  const {kernel} = node, {flows} = view.step, held = new Set(node.members);
  const costs = [
    asFlops(costOf(node, FLOPS)), `${asBytes(costOf(node, MOVED))} moved`,
    counted(costOf(node, LAUNCHES), 'launch', 'launches')
  ];
  const crossing = (inner, outer) =>
      flows.filter((flow) => held.has(flow[inner]) && !held.has(flow[outer])).map(({buffer}) => buffer);
  byId('details').replaceChildren(
      html('h3', {}, kernel ? `${kernel.kind} ${kernel.shape}` : breakable(node.title)),
      ...kernel ? [html('p', {}, breakable([kernel.layer, kernel.part].filter(Boolean).join('.')))] : [],
      html(
          'p', {class: 'quiet'}, costs.join(', '),
          kernel?.costs[LAUNCHES] === 0 ? ': it shares another kernel\'s' : ''),
      ...kernel?.ops ? [html('h4', {}, 'Computes'), html('p', {}, kernel.ops)] : [],
      ...bufferList(
          kernel ? 'Loads' : 'Takes from other layers', 'incoming', kernel?.loads ?? crossing('to', 'from')),
      ...bufferList(
          kernel ? 'Stores' : 'Gives to other layers', 'outgoing', kernel?.stores ?? crossing('from', 'to')));
}

function drawGraph() {
  const graph = byId('graph'), nodes = visibleNodes();
  const picked = nodes.find(({key}) => key === view.node), gutter = graph.clientWidth < 560 ? 56 : 120;
  const content =
      fill(document.createDocumentFragment(), {}, [drawArcs(nodes, picked, gutter), nodes.map(nodeRow)]);
  graph.style.setProperty('--gutter', `${gutter}px`);
  graph.replaceChildren(content);
  drawDetails(picked);
}

function foldGraph() { view.openFolders = new Set(view.step.kernels.map(({path}) => path[0])); }
