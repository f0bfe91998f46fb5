// What is plotted. It lives in the URL's fragment, so a link or a reload brings it back:
//   #book=NAME&histogram=NAME&axis=POSITION&POSITION=LABEL&log=1&flow=1

export const selection = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(wanted) {
  const entries = Object.entries(wanted).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(entries)}`;
}

// The part that holds for any histogram.
export const styleOf = ({ log, flow }) => ({ log, flow });
