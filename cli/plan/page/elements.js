// Words, elements, tables and charts. Text only ever goes into text nodes.
'use strict';

function withPrefix(amount, unit) {
  let power = 0;
  for (; amount >= 999.5; power++) amount /= 1000;
  return `${power === 0 ? Math.round(amount) : amount.toPrecision(3)} ${' kMGTP'[power].trim()}${unit}`;
}

const asBytes = (amount) => withPrefix(amount, 'B');
const asFlops = (amount) => withPrefix(amount, 'FLOP');
const asCount = (amount) => amount.toLocaleString('en-US');
const asPercent = (share) => share === null ? '' : `${(100 * share).toFixed(1)}%`;
const asSeconds = (seconds) => `${Number(seconds.toFixed(2))} s`;
const counted = (count, one, many = `${one}s`) => `${asCount(count)} ${count === 1 ? one : many}`;
const sumOf = (numbers) => numbers.reduce((sum, number) => sum + number, 0);
const maxOf = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);

const byId = (id) => document.getElementById(id);

// Attributes that are functions listen for the event of their name.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function')
      node.addEventListener(name, value);
    else
      node.setAttribute(name, value);
  }
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
    fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const quiet = (...children) => html('span', {class: 'quiet'}, ...children);
const breakable = (name) => name.split(/(?<=[./])/).flatMap((part) => [part, html('wbr')]);
const swatch = (color) => html('span', {class: 'swatch', style: `background: ${color}`});

// The first `textColumns` are aligned to the left. A cell may be a <td> already.
function fillTable(id, titles, textColumns, rows) {
  const cellsOf = (tag, cells) => cells.map((cell, column) => {
    if (cell instanceof HTMLTableCellElement) return cell;
    return html(tag, column < textColumns ? {class: 'text'} : {}, cell);
  });
  const body = rows.map(({cells, attributes}) => html('tr', attributes, cellsOf('td', cells)));
  byId(id).replaceChildren(html('thead', {}, html('tr', {}, cellsOf('th', titles))), html('tbody', {}, body));
}

function showTip(event, lines) {
  const tip = byId('tip');
  tip.replaceChildren(...lines.map((line) => html('div', {}, line)));
  tip.hidden = false;
  tip.style.left = '0';
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

const hideTip = () => byId('tip').hidden = true;

function toggle(set, key) {
  if (!set.delete(key)) set.add(key);
}

function ticksUpTo(most, count, least = 0) {
  const magnitude = 10 ** Math.floor(Math.log10(most / count));
  const step =
      Math.max(least, magnitude * [1, 2, 5, 10].find((factor) => most / (factor * magnitude) <= count));
  return Array.from({length: Math.floor(most / step) + 1}, (_, index) => index * step);
}

// An empty chart with its axes, and the functions from values to places on it and back.
function startChart(id, {label, height, right, top, formatX, formatY, leastStepX}) {
  const width = byId(id).clientWidth, margin = {left: 60, right: 14, top: 22, bottom: 24};
  const span = width - margin.left - margin.right;
  const x = (value) => margin.left + span * value / right;
  const y = (value) => height - margin.bottom - (height - margin.top - margin.bottom) * value / top;
  const root = svg('svg', {width, height, role: 'img', 'aria-label': label, pointerleave: hideTip});
  for (const tick of top > 0 ? ticksUpTo(top, 5, 1) : []) {
    root.append(
        svg('line', {class: 'grid', x1: x(0), x2: x(right), y1: y(tick), y2: y(tick)}),
        svg('text', {x: x(0) - 8, y: y(tick) + 4, 'text-anchor': 'end'}, formatY(tick)));
  }
  for (const tick of ticksUpTo(right, Math.max(2, span / 90), leastStepX))
    root.append(svg('text', {x: x(tick), y: height - 6, 'text-anchor': 'middle'}, formatX(tick)));
  byId(id).replaceChildren(root);
  const valueAt = (event) => (event.clientX - root.getBoundingClientRect().left - margin.left) * right / span;
  return {root, x, y, valueAt};
}
