// The footer, which is always in view: what went wrong, how the cases went, and what is under way.

export const byId = (id) => document.getElementById(id);

const verdicts = new Map();

/** Adds to the problems, which stay until they are dismissed. */
export function showProblem(textContent) {
  const problems = byId("problem");
  [...problems.children].find((line) => line.textContent === textContent)?.remove();
  problems.prepend(Object.assign(document.createElement("p"), { textContent }));
  problems.hidden = byId("dismiss").hidden = false;
}

/** Says what is under way; with no text, nothing is. */
export function showActivity(text) {
  byId("activity").hidden = !text;
  byId("activity").lastElementChild.textContent = text;
}

/** Gives a case file its row, and counts it in the footer, as the table may be out of view. */
export function showReplay(name, { verdict, op, details }) {
  const row = byId("replays").insertRow();
  for (const text of [verdict, op, name, details.join("\n")]) row.insertCell().textContent = text;
  if (!["matched", "ran"].includes(verdict)) {
    for (const element of [row, byId("tally")]) element.classList.add("failed");
  }
  verdicts.set(verdict, (verdicts.get(verdict) ?? 0) + 1);
  const counts = [...verdicts].map(([verdict, count]) => `${count} ${verdict}`);
  byId("tally").firstElementChild.textContent = `Case files: ${counts.join(", ")}`;
  byId("tally").hidden = false;
}

byId("dismiss").addEventListener("click", () => {
  byId("problem").replaceChildren();
  byId("problem").hidden = byId("dismiss").hidden = true;
});
