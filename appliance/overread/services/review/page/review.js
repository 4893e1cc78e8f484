// Outside text reaches the page through textContent only. Nothing is kept in the browser's storage.
const { format, page, salt, iterations } = document.documentElement.dataset;
const NONCE = 12;
const byId = (id) => document.getElementById(id);
const utf8 = (text) => new TextEncoder().encode(text);
const parsed = (buffer) => JSON.parse(new TextDecoder().decode(buffer));

let pageKey, gradesKey, items, stacks;
let viewports = [];
let answers = []; // Replies are graded in order, so that nobody picks the easy ones.
let at = 0;
let unsaved = false;

function bytes(base64) {
  const raw = atob(base64);
  const found = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) found[i] = raw.charCodeAt(i);
  return found;
}

const gcm = (iv, name) => ({ name: "AES-GCM", iv, additionalData: utf8(`${page} ${name}`) });

function unseal(key, name, base64 = byId(name).textContent) {
  const sealed = bytes(base64);
  return crypto.subtle.decrypt(gcm(sealed.slice(0, NONCE), name), key, sealed.slice(NONCE));
}

async function open(passphrase) {
  // Base32 has no 0, 1 or 8, so those are misread letters.
  const typed = passphrase.toUpperCase().replace(/[\s-]/g, "")
    .replace(/[018]/g, (digit) => ({ 0: "O", 1: "I", 8: "B" })[digit]);
  pageKey = await crypto.subtle.deriveKey(
    { name: "PBKDF2", hash: "SHA-256", salt: bytes(salt), iterations: Number(iterations) },
    await crypto.subtle.importKey("raw", utf8(typed), "PBKDF2", false, ["deriveKey"]),
    { name: "AES-GCM", length: 256 }, false, ["decrypt"]);
  const content = parsed(await unseal(pageKey, "items"));
  gradesKey = await crypto.subtle.importKey(
    "raw", bytes(content.key), "AES-GCM", false, ["encrypt", "decrypt"]);
  ({ items, stacks } = content);
  byId("reviewer").textContent = `For ${content.reviewer}`;
  byId("lock").remove();
  byId("review").hidden = false;
  show(0);
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function show(position) {
  at = Math.max(0, Math.min(position, answers.length));
  const item = items[at];
  byId("place").textContent = item ? `Reply ${at + 1} of ${items.length}` : "All graded";
  Object.assign(byId("progress"), { max: items.length, value: answers.length });
  byId("shown").replaceChildren(...(item?.shown ?? []).flatMap(([heading, text]) =>
    [element("h2", heading), element("p", text, heading === "Reply" ? "reply" : "")]));
  byId("shown").scrollTop = 0;
  byId("ask").textContent = item?.ask ??
    "Thank you. Save your grades, and give that file to whoever gave you this one.";
  showAnswers(item);
  byId("back").disabled = at === 0;
  byId("forward").disabled = at === answers.length;
  byId("save").disabled = answers.length === 0;
  byId("save").classList.toggle("due", unsaved && !item);
  const changed = item && at > 0 && item.ask !== items[at - 1].ask;
  byId("notice").textContent = changed ? "The question has changed from the last reply's." : "";
  showImages(item);
}

function showAnswers(item) {
  const buttons = (item?.answers ?? []).map(answerButton);
  if (item?.scale) {
    const marks = buttons.slice(0, 10);
    for (const mark of marks) Object.assign(mark, { textContent: mark.dataset.answer, className: "mark" });
    const [[, lowest], [, highest]] = [item.answers[0], item.answers[9]];
    buttons.splice(10, 0, element("p", `1: ${lowest}. 10 (key 0): ${highest}.`));
  }
  byId("answers").replaceChildren(...buttons);
  byId("answers").classList.toggle("scale", Boolean(item?.scale));
}

function answerButton([answer, words], number, all) {
  const cannotTell = number === all.length - 1;
  const key = cannotTell ? "?" : number < 10 ? String((number + 1) % 10) : "";
  const button = element("button", words);
  if (key) button.prepend(element("kbd", key));
  Object.assign(button.dataset, { key, answer });
  button.setAttribute("aria-pressed", answers[at] === answer);
  button.onclick = (event) => {
    if (event.detail > 1) return; // A double click must not grade the next reply unseen.
    answers[at] = answer;
    unsaved = true;
    show(at + 1);
  };
  return button;
}

function showImages(item) {
  for (const viewport of viewports) viewport.close();
  const shown = (item?.stacks ?? []).map((number) => stacks[number]);
  viewports = shown.map(viewportOf);
  byId("stacks").replaceChildren(...viewports.map(({ figure }) => figure));
  byId("stacks").className = shown.length > 4 ? "three" : shown.length > 1 ? "two" : "";
  byId("blank").textContent = item && !shown.length ? "The model was shown no image here." : "";
  byId("stepping").hidden = !shown.some(({ images }) => images.length > 1);
  const greys = shown.find((stack) => stack.greys.length)?.greys ?? [];
  const chosen = Math.max(byId("window").selectedIndex, 0);
  if (greys.length) {
    const names = ["In colour, as the model saw it", ...greys.map((grey) => `In grey, ${grey}`)];
    byId("window").replaceChildren(...names.map((name) => element("option", name)));
    byId("window").selectedIndex = chosen;
  }
  byId("windows").hidden = !greys.length;
  adjust();
}

// A viewport shows a film, or one slice of a volume. Only the image in view is decrypted.
function viewportOf({ name, notes, images, positions, greys }) {
  const [figure, caption] = [element("figure", ""), element("figcaption", "")];
  const [frame, absent] = [element("div", "", "frame"), element("p", "", "absent")];
  const film = Object.assign(element("img", "", "film"), { hidden: true, onclick: zoom });
  const position = element("p", "", "position");
  const slider = Object.assign(element("input", ""), {
    type: "range", min: 0, max: images.length - 1, ariaLabel: "Slice", hidden: images.length < 2 });
  film.alt = name || "The image that the model was shown";
  caption.append(element("strong", name), element("span", notes, "notes"));
  caption.hidden = !name && !notes;
  frame.append(film, absent);
  figure.append(caption, frame, slider, position);

  let turn = 0;
  async function go(to) {
    slider.value = to;
    const [place, mine] = [slider.valueAsNumber, ++turn];
    const content = images[place] &&
      await (async () => unseal(pageKey, images[place]))().catch(() => null);
    if (mine !== turn) return;
    const last = film.src;
    if (content) film.src = URL.createObjectURL(new Blob([content]));
    film.hidden = !content;
    position.textContent = positions[place];
    absent.textContent = content ? "" : images[place] ?
      "This image is damaged. Ask for a new copy of the file." : "This image has been erased.";
    URL.revokeObjectURL(last);
  }
  const step = (by) => { if (images.length > 1) go(slider.valueAsNumber + by); };
  slider.oninput = () => step(0);
  frame.onwheel = (event) => {
    if (images.length < 2 || event.ctrlKey) return;
    event.preventDefault();
    step(Math.sign(event.deltaY));
  };
  go(Math.floor((images.length - 1) / 2));
  const close = () => { turn++; URL.revokeObjectURL(film.src); };
  return { figure, film, step, close, isColour: greys.length > 0 };
}

function zoom({ target, offsetX, offsetY }) {
  const frame = target.parentElement;
  const [x, y] = [offsetX / target.clientWidth, offsetY / target.clientHeight];
  target.classList.toggle("zoomed");
  frame.scrollTo(
    x * target.clientWidth - frame.clientWidth / 2, y * target.clientHeight - frame.clientHeight / 2);
}

// Each colour of a slice is one window, so one channel alone is that window in grey.
function adjust() {
  const channel = byId("window").selectedIndex - 1;
  const tone = `brightness(${byId("brightness").value}) contrast(${byId("contrast").value})`;
  for (const { film, isColour } of viewports) {
    film.style.filter = isColour && channel >= 0 ? `url(#channel-${channel}) ${tone}` : tone;
  }
}

async function save() {
  const iv = crypto.getRandomValues(new Uint8Array(NONCE));
  const content = utf8(JSON.stringify({ saved: Date.now(), answers }));
  const sealed = new Uint8Array(await crypto.subtle.encrypt(gcm(iv, "grades"), gradesKey, content));
  const grades = btoa(String.fromCharCode(...iv, ...sealed));
  const file = new Blob([JSON.stringify({ format: Number(format), page, grades })]);
  const download = `grades-${page}.json`;
  Object.assign(element("a", ""), { href: URL.createObjectURL(file), download }).click();
  unsaved = false;
  show(at);
  byId("notice").textContent = `${answers.length} of ${items.length} saved as ${download}.`;
}

async function load(file) {
  const saved = parsed(await unseal(gradesKey, "grades", JSON.parse(await file.text()).grades));
  answers = [...answers, ...saved.answers.slice(answers.length)]; // Today's grades stand.
  show(answers.length);
}

byId("lock").onsubmit = async (event) => {
  event.preventDefault();
  const refuse = (why) => { byId("refusal").textContent = why; };
  if (!byId("end")) return refuse("This file has been cut short. Ask for a new copy.");
  if (!crypto.subtle) return refuse("Save this file on the computer, and open it from there.");
  refuse("");
  await open(byId("passphrase").value)
    .catch(() => refuse("That is not the passphrase, or the file is damaged."));
};
byId("back").onclick = () => show(at - 1);
byId("forward").onclick = () => show(at + 1);
byId("save").onclick = save;
byId("load").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  await load(target.files[0]).catch(() => {
    byId("notice").textContent = "That file does not hold grades from this page.";
  });
  target.value = "";
};
byId("tools").oninput = adjust;
byId("window").onchange = ({ target }) => target.blur(); // The arrow keys step through slices again.
addEventListener("keydown", (event) => {
  if (!items || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("window")) return;
  const slices = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[event.key];
  if (slices && !byId("stepping").hidden && !byId("tools").contains(event.target)) {
    event.preventDefault();
    for (const viewport of viewports) viewport.step(slices);
  }
  if (event.repeat) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target.type !== "range") show(at + step);
  [...byId("answers").children].find((button) => button.dataset.key === event.key)?.click();
});
addEventListener("beforeunload", (event) => { if (unsaved) event.preventDefault(); });
