// Colours, type and small pieces that every page shares. Colour is never the only signal.

#let ink = rgb("#1b2430")
#let grey = rgb("#59636f")
#let faint = rgb("#d3d8de")
#let wash = rgb("#f3f5f7")
#let accent = rgb("#17456b")
#let tones = (
  pass: rgb("#1d6b43"),
  fail: rgb("#b02a24"),
  inconclusive: rgb("#96600a"),
  not_assessed: grey,
)

#let mono(body, size: 7.2pt) = text(font: "DejaVu Sans Mono", size: size, body)
#let small(body) = text(size: 8.6pt, fill: grey, body)
#let label-of(body) = text(size: 7.6pt, fill: grey, weight: "semibold", upper(body))

#let sentence(words) = {
  let letters = words.clusters()
  if letters == () { "" } else { upper(letters.first()) + letters.slice(1).join() }
}
#let first(items, most) = items.slice(0, calc.min(most, items.len()))
#let spaced(name) = name.replace("_", " ")
// The program's own sentences name commands in backticks.
#let quoted(words) = words.replace(regex("`([^`]*)`"), found => "“" + found.captures.first() + "”")
#let one-line(words) = words.replace(regex("\\s+"), " ")
#let clipped(words, most) = {
  let letters = one-line(words).clusters()
  if letters.len() <= most { one-line(words) } else { letters.slice(0, most - 1).join().trim() + "…" }
}
#let needs-a-reason(meaning, verdict) = meaning.starts-with("approved") and verdict != "pass"
#let moment(time) = time.slice(0, 10) + " " + time.slice(11, 16) + " UTC"

// Text from outside may have no spaces, and must still stay in its cell.
#let breakable(body) = {
  show regex("\\S{24,}"): it => context {
    if text.font == "dejavu sans mono" { it } else {
      it.text.clusters().chunks(6).map(part => part.join()).join(box())
    }
  }
  body
}

#let base(body) = {
  set text(font: "Libertinus Serif", size: 10pt, fill: ink, lang: "en", ligatures: false)
  set text(number-type: "lining", hyphenate: false)
  set par(leading: 0.56em, spacing: 0.85em)
  breakable(body)
}

// A result, in words on its colour. Only a pass or a fail is solid.
#let badge(result, words: auto, size: 6.6pt) = {
  let (tone, solid) = (tones.at(result), result in ("pass", "fail"))
  box(
    inset: (x: 3pt, y: 2.4pt), radius: 1.5pt,
    fill: if solid { tone }, stroke: 0.6pt + tone,
    text(
      size: size, weight: "bold", fill: if solid { white } else { tone },
      upper(if words == auto { spaced(result) } else { words }),
    ),
  )
}

#let notice(tone: tones.inconclusive, body) = block(
  width: 100%, inset: (x: 8pt, y: 5.5pt), above: 6pt, below: 6pt, breakable: false,
  fill: tone.lighten(92%), stroke: (left: 2pt + tone), body,
)

#let absent(words) = text(fill: grey, style: "italic", words)

// A short block is kept on one page.
#let together(body) = layout(size => block(breakable: measure(body, width: size.width).height > 190pt, body))

#let padding(columns, inset) = (x, _) => (
  left: if x == 0 { 0pt } else { 4pt },
  right: if x == columns.len() - 1 { 0pt } else { 4pt },
  y: inset,
)
#let hairline = (bottom: 0.35pt + faint)

// The first `lefts` columns are aligned left. The headings repeat on each page.
#let sheet(columns, headings, lefts: 1, inset: 3.4pt, ..cells) = together({
  set text(size: 9pt, number-width: "tabular")
  set par(leading: 0.42em)
  set table.cell(breakable: false)
  table(
    columns: columns,
    inset: padding(columns, inset),
    align: (x, y) => (if x < lefts { left } else { right }) + (if y == 0 { bottom } else { horizon }),
    stroke: (_, y) => if y == 0 { (bottom: 0.7pt + ink) } else { hairline },
    table.header(..headings.map(words => text(size: 8.2pt, weight: "semibold", words))),
    ..cells.pos().flatten(),
  )
})

// Rows of a table that a page break must not separate.
#let band(columns, inset: 3.4pt, ..cells) = table.cell(colspan: columns.len(), inset: 0pt, table(
  columns: columns,
  inset: padding(columns, inset),
  align: (x, _) => (if x == 0 { left } else { right }) + horizon,
  stroke: (_, y) => hairline,
  ..cells.pos().flatten(),
))

// Names and values. A value of none is left out.
#let facts(..pairs) = together({
  set text(size: 9.4pt)
  table(
    columns: (146pt, 1fr),
    inset: (left: 0pt, right: 8pt, y: 3.6pt),
    stroke: (_, y) => hairline,
    ..pairs.pos().filter(pair => pair.at(1) != none)
      .map(((name, value)) => (text(fill: grey, name), [#value])).flatten(),
  )
})
