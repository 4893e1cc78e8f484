// Drawings, from lines and circles alone.
#import "data.typ": *
#import "drawing.typ": *

// One row of a forest plot. The side of a limit that breaks it is shaded.
#let forest(each, ends, width, limits: (), reference: none, tone: accent, names: none) = box(width: width, height: 9pt, {
  let (least, most) = ends
  let x(value) = width * (calc.clamp(value, least, most) - least) / (most - least)
  at(0pt, 0pt, rect(width: width, height: 9pt, fill: wash))
  for limit in limits {
    let (from, to) = if "min" in limit { (0pt, x(limit.min)) } else { (x(limit.max), width) }
    at(from, 0pt, rect(width: to - from, height: 9pt, fill: tones.fail.lighten(86%)))
  }
  if names != none {
    let name(words) = text(size: 5.4pt, fill: grey, words)
    at(1.5pt, 2.7pt, box(width: width - 3pt)[#name(names.first())#h(1fr)#name(names.last())])
  }
  if least < 0 { segment((x(0), 0pt), (x(0), 9pt), 0.5pt + grey) }
  if reference != none {
    segment((x(reference), -1.5pt), (x(reference), 10.5pt), (thickness: 0.6pt, paint: grey, dash: "densely-dotted"))
  }
  for limit in limits {
    let place = x(limit-of(limit))
    segment((place, -1.5pt), (place, 10.5pt), 0.9pt + ink)
  }
  if has-value(each) {
    if each.low != none { segment((x(each.low), 4.5pt), (x(each.high), 4.5pt), 1.3pt + tone) }
    dot(x(each.value), 4.5pt, tone, hollow: each.imprecise)
  }
})

#let axis(width, ..names) = box(width: width, text(
  size: 7pt, weight: "regular", fill: grey,
  grid(columns: (1fr, auto, 1fr), align: (left, center, right), ..names.pos()),
))
#let percent-axis(width) = axis(width, "0", "50", "100%")

// Points with intervals, on a vertical scale from 0 to 100%. A point is (x, figure).
#let plot(points, ticks, x-name, y-name, diagonal: false, width: 200pt, height: 128pt) = pad(
  left: 38pt, bottom: 25pt, top: 4pt, right: 8pt,
  box(width: width, height: height, {
    let most = ticks.last().first()
    let x(value) = 6pt + (width - 12pt) * value / most
    let y(value) = height * (1 - value)
    for level in (0, 25, 50, 75, 100) {
      segment((0pt, y(level / 100)), (width, y(level / 100)), if level == 0 { 0.6pt + grey } else { 0.35pt + faint })
      at(-24pt, y(level / 100) - 2.4pt, box(width: 21pt, align(right, tick[#level%])))
    }
    for (value, name) in ticks {
      segment((x(value), height), (x(value), height + 2.5pt), 0.6pt + grey)
      centred(x(value), height + 5pt, tick(name))
    }
    centred(width / 2, height + 16pt, text(size: 8pt, x-name), width: width)
    at(-34pt, 0pt, rotate(-90deg, reflow: true, box(width: height, align(center, text(size: 8pt, y-name)))))
    if diagonal { segment((x(0), y(0)), (x(most), y(1)), (thickness: 0.6pt, paint: grey, dash: "dashed")) }
    for (from, to) in points.windows(2) {
      segment((x(from.first()), y(from.last().value)), (x(to.first()), y(to.last().value)), 0.7pt + accent.lighten(45%))
    }
    for (place, each) in points {
      segment((x(place), y(each.low)), (x(place), y(each.high)), 1.1pt + accent)
      dot(x(place), y(each.value), accent, radius: 2.3pt, hollow: each.imprecise)
    }
  }),
)

// The four quadrants. A circle's area is its share.
#let quadrants(title, ..by) = block(breakable: false, {
  let (side, tall) = (70pt, 66pt)
  let cell(name, tone) = box(width: side, height: tall, fill: wash, {
    let each = find("reliance." + name, ..by)
    if has-value(each) and each.value > 0 {
      let radius = 20pt * calc.sqrt(each.value)
      at(side / 2 - radius, tall / 2 - radius, circle(radius: radius, fill: tone))
    }
    centred(side / 2, 3.5pt, text(size: 8pt, sentence(name)))
    centred(side / 2, tall - 9.5pt, text(size: 8.6pt, value-of(each)))
  })
  let upright(words) = rotate(-90deg, reflow: true, tick(words))
  grid(
    columns: (9pt, side, side), gutter: 2.5pt, align: center + horizon,
    [], grid.cell(colspan: 2, inset: (bottom: 3pt), text(size: 9pt, weight: "semibold", title)),
    [], tick[Needs the image], tick[Same with no image],
    upright[Steady], cell("ideal", tones.pass), cell("dangerous", if by.named() == (label: "yes") { tones.fail } else { grey.lighten(35%) }),
    upright[Flips on rewording], cell("fragile", tones.inconclusive.lighten(25%)), cell("worst", ink),
  )
})

// How the criteria came out, as one bar.
#let criteria-bar(width) = {
  let counts = tones.keys().map(result => (result, report.criteria.filter(c => c.result == result).len()))
  let counts = counts.filter(((_, count)) => count > 0)
  let shade(result) = if result in ("pass", "fail") { tones.at(result) } else { tones.at(result).lighten(45%) }
  box(width: width, stack(
    spacing: 4.5pt,
    grid(
      columns: counts.map(((_, count)) => count * 1fr), gutter: 1.2pt,
      ..counts.map(((result, _)) => rect(width: 100%, height: 5pt, fill: shade(result))),
    ),
    text(size: 8.6pt, counts.map(((result, count)) => [#box(square(size: 5pt, fill: shade(result))) #count #outcomes.at(result)]).join(h(9pt))),
  ))
}
