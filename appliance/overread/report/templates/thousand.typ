// Draws 1,000 patients, drafts or questions, one mark each. The kinds differ in shape as in colour.
#import "data.typ": *

#let looks = (
  missed: (paint: tones.fail, size: 0.78, cap: "butt", hollow: false),
  found: (paint: accent, size: 0.8, cap: "round", hollow: false),
  false_alarm: (paint: rgb("#c47a00"), size: 0.88, cap: "round", hollow: true),
  no_answer: (paint: ink, size: 0.8, cap: "butt", hollow: true),
  rest: (paint: rgb("#b9c1ca"), size: 0.46, cap: "round", hollow: false),
)

// A run of marks is one dashed line, which keeps the file small.
#let marks-in-a-row(kind, x, y, count, pitch) = {
  let look = looks.at(kind)
  let dashed(paint, side) = {
    let dash = if look.cap == "butt" { side } else { 0.001pt }
    place(top + left, line(
      start: (x + (pitch - dash) / 2, y + pitch / 2), length: (count - 1) * pitch + dash + 0.01pt,
      stroke: (paint: paint, thickness: side, cap: look.cap, dash: (array: (dash, pitch - dash))),
    ))
  }
  dashed(look.paint, look.size * pitch)
  if look.hollow { dashed(white, 0.42 * pitch) }
}

#let icon-array(parts, across, pitch) = box(width: across * pitch, height: calc.ceil(1000 / across) * pitch, {
  let done = 0
  for part in parts {
    let end = done + part.dots
    while done < end {
      let column = calc.rem(done, across)
      let count = calc.min(across - column, end - done)
      marks-in-a-row(part.kind, column * pitch, calc.quo(done, across) * pitch, count, pitch)
      done += count
    }
  }
})

#let legend(picture) = grid(
  columns: (6.5pt, auto, 1fr), column-gutter: 3pt, row-gutter: 3.6pt, align: (left, right, left),
  ..picture.parts.map(part => (
    box(width: 6.5pt, height: 5.5pt, marks-in-a-row(part.kind, 0pt, -0.4pt, 1, 6.5pt)),
    strong(part.count),
    [#part.label#if part.range != "" { text(fill: grey)[ (#part.range.replace(" ", "\u{a0}"))] }],
  )).flatten(),
)

#let titled(picture) = [
  #text(size: 10pt, weight: "bold", clipped(picture.title, 40))
  #if picture.unchecked { badge("inconclusive", words: "unchecked", size: 5.6pt) } \
  #if picture.finding != none and picture.prevalence == none { text(size: 8.2pt, weight: "bold", fill: tones.inconclusive, picture.basis) } else {
    text(size: 8.2pt, fill: grey, picture.basis)
  }
]
#let remarks(picture) = {
  if picture.alarm != "" { block(above: 5pt, below: 0pt, strong(picture.alarm.replace(regex("\\(.*\\)"), found => found.text.replace(" ", "\u{a0}")))) }
  if picture.notes != () { block(above: 4.5pt, below: 0pt, text(size: 8pt, fill: grey, picture.notes.join(" "))) }
}

// Up to three pictures side by side. A tight page gets flatter arrays.
#let pictures-in-a-row(pictures, tight: false) = {
  set text(size: 8.8pt)
  set par(leading: 0.4em)
  if pictures.len() == 1 {
    let picture = pictures.first()
    grid(
      columns: (auto, 1fr), gutter: 16pt,
      if tight { icon-array(picture.parts, 50, 3.8pt) } else { icon-array(picture.parts, 50, 5pt) },
      { titled(picture); block(above: 6pt, below: 0pt, legend(picture)); remarks(picture) },
    )
  } else {
    let (across, pitch) = if pictures.len() == 3 { (50, 3.06pt) } else if tight { (100, 2.38pt) } else { (50, 4.4pt) }
    grid(
      columns: (1fr,) * pictures.len(), column-gutter: 16pt, row-gutter: 5pt,
      ..pictures.map(titled),
      ..pictures.map(each => icon-array(each.parts, across, pitch)),
      ..pictures.map(each => { legend(each); remarks(each) }),
    )
  }
}
