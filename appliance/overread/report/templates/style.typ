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
#let label-of(body) = text(size: 7.6pt, fill: grey, tracking: 0.6pt, weight: "semibold", upper(body))

#let sentence(words) = {
  let letters = words.clusters()
  if letters == () { "" } else { upper(letters.first()) + letters.slice(1).join() }
}
#let spaced(name) = name.replace("_", " ")
#let one-line(words) = words.replace(regex("\\s+"), " ")
#let clipped(words, most) = {
  let letters = one-line(words).clusters()
  if letters.len() <= most { one-line(words) } else { letters.slice(0, most - 1).join().trim() + "…" }
}
#let moment(time) = time.slice(0, 10) + " " + time.slice(11, 16) + " UTC"

// Text from outside may have no spaces, and must still stay in its cell.
#let breakable(body) = {
  show regex("[^\\s\u{200b}]{24,}"): it => context {
    if text.font == "dejavu sans mono" { it } else {
      it.text.clusters().chunks(6).map(part => part.join()).join("\u{200b}")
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
