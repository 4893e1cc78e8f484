// What the first page of any signed report is made of.
#import "style.typ": *

#let section(number, name, aside: none) = block(
  above: 11pt, below: 6pt, width: 100%, inset: (bottom: 3pt), stroke: (bottom: 0.6pt + accent), sticky: true,
  text(size: 11pt, weight: "bold", fill: accent)[#if number != none { box(width: 13pt, str(number)) }#name] + h(1fr) + text(size: 8pt, fill: grey, aside),
)
#let some(names, most, between: ", ") = {
  let more = names.len() - most
  first(names, most).map(name => clipped(name, 40)).join(between) + if more > 0 { " and " + str(more) + " more" }
}
#let bullets(texts, longest: 420) = if texts != () {
  set text(size: 9.2pt)
  set par(leading: 0.42em)
  block(above: 5pt, below: 0pt, grid(
    columns: (13pt, 1fr), row-gutter: 4.5pt,
    ..texts.map(each => (text(fill: accent)[•], clipped(each, longest))).flatten(),
  ))
}

// Countersignatures are stamped over these.
#let boxes = json(bytes(sys.inputs.boxes))
#let caption = place(bottom + left, dx: 51pt, dy: -110pt, label-of[Countersignatures])
#let frames = caption + for (x, _, _, y) in boxes.corners {
  place(bottom + left, dx: x * 1pt, dy: (boxes.height - y) * 1pt, rect(
    width: boxes.width * 1pt, height: boxes.height * 1pt, outset: -0.6pt,
    stroke: (thickness: 0.5pt, paint: faint, dash: "dashed"),
  ))
}

#let (page-width, page-height) = (210mm - 102pt, 297mm - 34pt - 124pt)
#let front-page(notice, body) = page(
  margin: (top: 34pt, bottom: 124pt), header: none, background: frames, footer-descent: 82pt,
  footer: grid(columns: (1fr, auto), text(size: 8pt, fill: grey, notice), context text(size: 8pt, fill: grey)[1 of #counter(page).final().first()]),
  body,
)

// What is taller than `height` is set wider and shrunk, so that it never runs onto another page.
#let fitted(body, height) = context {
  let height-at(factor) = measure(body, width: page-width / factor).height * factor
  let factor = (1, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5).find(factor => height-at(factor) <= height)
  if factor == none { factor = height / height-at(1) }
  place(scale(factor * 100%, origin: top + left, reflow: true, block(width: page-width / factor, breakable: false, body)))
}
