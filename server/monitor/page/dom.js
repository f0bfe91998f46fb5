// Builds and updates elements. Strings become text nodes, so nothing is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("plot").namespaceURI, tag), attributes, children);

// Gives `parent` these children, but keeps the nodes that it can: focus, an open menu and a click
// that is under way then outlast an update.
export function update(parent, children) {
  const present = [...parent.childNodes];
  children.forEach((wanted, i) => {
    const node = present[i];
    if (!node) return parent.append(wanted);
    if (node.isEqualNode(wanted)) return;
    if (node.nodeName !== wanted.nodeName || !(node instanceof Element)) {
      return node.replaceWith(wanted);
    }
    for (const name of node.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
    update(node, [...wanted.childNodes]);
  });
  for (const node of present.slice(children.length)) node.remove();
}
