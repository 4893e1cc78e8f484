// The images of one item: panning, zooming, brightness and contrast, and stepping through slices.
const MOST_ZOOM = 16;
const ZOOM_STEP = 1.4;
let viewports = [];

function showImages(key, shown, otherwise) {
  for (const viewport of viewports) viewport.close();
  viewports = shown.map((stack) => viewportOf(key, stack));
  byId("stacks").replaceChildren(...viewports.map(({ figure }) => figure));
  byId("stacks").className = shown.length > 4 ? "three" : shown.length > 1 ? "two" : "";
  write("blank", shown.length ? "" : otherwise);
  const greys = shown.find((stack) => stack.greys.length)?.greys ?? [];
  const names = ["In colour, as the model saw it", ...greys.map((grey) => `In grey, ${grey}`)];
  byId("window").replaceChildren(...names.map((name) => element("option", name)));
  byId("windows").hidden = !greys.length;
  byId("tools").hidden = !shown.length;
  resetImages();
}

// A viewport shows a film, or one slice of a volume. Only the image in view is decrypted.
function viewportOf(key, { name, notes, images, positions, greys }) {
  const [figure, caption] = [element("figure"), element("figcaption")];
  const [frame, absent] = [element("div", "", "frame"), element("p", "", "absent")];
  const film = Object.assign(element("img", "", "film"), { hidden: true, draggable: false });
  const position = element("p", "", "position");
  const isVolume = images.length > 1;
  const slider = Object.assign(element("input"), {
    type: "range", min: 0, max: images.length - 1, ariaLabel: "Slice", hidden: !isVolume });
  film.alt = name || "The image that the model was shown";
  caption.append(element("strong", name), element("span", notes, "notes"));
  caption.hidden = !name && !notes;
  frame.append(film, absent);
  figure.append(caption, frame, slider, position);

  let turn = 0;
  async function go(to) {
    slider.value = to;
    const [place, mine] = [slider.valueAsNumber, ++turn];
    const content = images[place] && await unseal(key, images[place]).catch(() => null);
    if (mine !== turn) return;
    const last = film.src;
    if (content) film.src = URL.createObjectURL(new Blob([content]));
    film.hidden = !content;
    position.textContent = positions[place];
    absent.textContent = content ? "" : images[place] ?
      "This image is damaged. Ask for a new copy of the file." : "This image has been erased.";
    URL.revokeObjectURL(last);
  }
  const step = (by) => { if (isVolume) go(slider.valueAsNumber + by); };
  const { zoom, reset } = movable(frame, film);
  slider.oninput = () => step(0);
  frame.onwheel = (event) => {
    event.preventDefault();
    if (isVolume && !event.ctrlKey) return step(Math.sign(event.deltaY));
    // A wheel's notch is about 100, and a touchpad sends many small steps.
    zoom(ZOOM_STEP ** -Math.max(-1, Math.min(event.deltaY / (event.ctrlKey ? 30 : 100), 1)), event);
  };
  go(Math.floor((images.length - 1) / 2));
  const close = () => { turn++; URL.revokeObjectURL(film.src); };
  return { figure, film, step, zoom, reset, close, isVolume, isColour: greys.length > 0 };
}

// Lets a mouse or fingers pan and zoom a film. Its offset is a share of the frame's size, so that
// the view outlasts the turning of a tablet.
function movable(frame, film) {
  let [scale, x, y] = [1, 0, 0];
  const pointers = new Map();

  function place(...view) {
    scale = view[0];
    [x, y] = view.slice(1).map((offset) => Math.max(-scale / 2, Math.min(offset, scale / 2)));
    film.style.transform = `translate(${100 * x}%, ${100 * y}%) scale(${scale})`;
  }
  // What lies under the pointer stays there. With no pointer, the centre does.
  function zoom(factor, pointer) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    const fixedX = pointer ? (pointer.clientX - left) / width - 0.5 : 0;
    const fixedY = pointer ? (pointer.clientY - top) / height - 0.5 : 0;
    const next = Math.max(1, Math.min(scale * factor, MOST_ZOOM));
    if (next === 1) return place(1, 0, 0);
    place(next, fixedX + (x - fixedX) * next / scale, fixedY + (y - fixedY) * next / scale);
  }

  frame.onpointerdown = (event) => {
    pointers.set(event.pointerId, event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointerup = frame.onpointercancel = (event) => pointers.delete(event.pointerId);
  frame.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    pointers.set(event.pointerId, event);
    const [across, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    if (other) {
      const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      zoom(apart(event) / apart(last), other);
    } else if (event.buttons & 2) {
      byId("contrast").valueAsNumber += across / 150;
      byId("brightness").valueAsNumber -= down / 150;
      adjustTone();
    } else {
      place(scale, x + across / frame.clientWidth, y + down / frame.clientHeight);
    }
  };
  frame.ondblclick = (event) => zoom(scale > 1 ? 0 : ZOOM_STEP ** 3, event);
  frame.oncontextmenu = (event) => event.preventDefault();
  return { zoom, reset: () => place(1, 0, 0) };
}

// Each colour of a slice is one window, so one channel alone is that window in grey.
function adjustTone() {
  const channel = byId("window").selectedIndex - 1;
  const tone = `brightness(${byId("brightness").value}) contrast(${byId("contrast").value})`;
  for (const { film, isColour } of viewports) {
    film.style.filter = isColour && channel >= 0 ? `url(#channel-${channel}) ${tone}` : tone;
  }
}

function resetImages() {
  byId("brightness").value = byId("contrast").value = 1;
  byId("window").selectedIndex = 0;
  for (const viewport of viewports) viewport.reset();
  adjustTone();
}

function zoomImages(factor) {
  for (const viewport of viewports) viewport.zoom(factor);
}

// Returns whether the key was one of the viewer's.
function viewerTakes({ key, target }) {
  const slices = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[key];
  const zoom = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[key];
  if (slices && viewports.some(({ isVolume }) => isVolume) && !target.matches("#tools input")) {
    for (const viewport of viewports) viewport.step(slices);
  } else if (zoom) zoomImages(zoom);
  else if (key.toLowerCase() === "r") resetImages();
  else return false;
  return true;
}

byId("zoom-in").onclick = () => zoomImages(ZOOM_STEP);
byId("zoom-out").onclick = () => zoomImages(1 / ZOOM_STEP);
byId("reset").onclick = resetImages;
byId("tools").oninput = adjustTone;
// After the mouse has used a control, the keys are the page's again.
byId("window").onchange = ({ target }) => target.blur();
byId("viewer").onpointerup = ({ target }) => { if (target.type === "range") target.blur(); };
