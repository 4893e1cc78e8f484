// One criterion's figure by period, against its limit. Each kind of mark has a shape of its own.
#import "drawing.typ": *
#import "numbers.typ": *

#let limit-in-brief(trend) = limit-words(if trend.min == none { (max: trend.max, unit: trend.unit) } else { (min: trend.min, unit: trend.unit) })
#let name-of(period) = if period.last == none { period.run } else { period.last }
#let figure-of(reading, trend) = number(reading.value, trend.unit, rounded: reading.rounded)

#let baseline-stroke = (thickness: 0.7pt, paint: grey, dash: "densely-dashed")
#let limit-stroke = 1pt + ink
#let beyond-fill = tones.fail.lighten(90%)
#let tone-of(state) = (alarm: tones.fail, beyond: tones.inconclusive).at(state, default: accent)
#let mark(x, y, state, size) = {
  let shape(fill, ..corners) = at(x, y, polygon(
    fill: fill, stroke: 0.7pt + tone-of(state), ..corners.pos().map(((dx, dy)) => (dx * size, dy * size)),
  ))
  if state == "alarm" { shape(tones.fail, (0, -1.6), (1.5, 1.1), (-1.5, 1.1)) } else if state == "beyond" {
    shape(white, (0, -1.3), (1.3, 0), (0, 1.3), (-1.3, 0))
  } else if state == "baseline" { shape(white, (-1, -1), (1, -1), (1, 1), (-1, 1)) } else { dot(x, y, accent, radius: 0.85 * size) }
}
// What stands in the place of a point that is not drawn.
#let gap(reading, size) = text(size: size, weight: "bold", if reading.suppressed [‡] else [?])

#let most-periods = 48
#let trend-chart(trend, every-period, width, height) = {
  let periods = every-period.slice(calc.max(every-period.len() - most-periods, 0))
  let points = trend.points.slice(trend.points.len() - periods.len())
  let is-small = width < 200pt
  let (left, above, below) = (if is-small { 20pt } else { 26pt }, 24pt, 13pt)
  let (wide, tall) = (width - left, height - above - below)
  let (least, most) = (trend.ticks.first(), trend.ticks.last())
  let y(value) = above + tall * (most - calc.clamp(value, least, most)) / (most - least)
  let inset = if is-small { 13pt } else { 24pt }
  let pitch = (wide - inset) / calc.max(points.len(), 1)
  let x(place) = left + inset + pitch * (place + 0.5)
  let size = calc.clamp(pitch.pt() / 2.8, 1.2, 2.4) * 1pt
  let label(words) = text(size: if is-small { 6pt } else { 7pt }, fill: grey, words)
  let drawn(place, reading, state) = if has-value(reading) {
    if reading.low != none and reading.high != none { segment((place, y(reading.low)), (place, y(reading.high)), 0.36 * size + tone-of(state)) }
    mark(place, y(reading.value), state, size)
  } else {
    centred(place, above + tall - 4 * size - 1pt, gap(reading, 4.4 * size))
    if state == "alarm" { mark(place, above + tall / 2, state, size) }
  }

  box(width: width, height: height, {
    let title = text(size: if is-small { 7.8pt } else { 9.4pt }, weight: "semibold", clipped(trend.title, 90))
    at(0pt, 0pt, context scale(x: calc.min(1, width / measure(title).width) * 100%, reflow: true, box(width: measure(title).width + 1pt, title)))
    at(0pt, 10.5pt, box(width: 2 * width, text(size: if is-small { 6.8pt } else { 8.2pt }, {
      [#if trend.example [Example] else [Limit] #limit-in-brief(trend). ]
      if trend.alarm != none { text(fill: tones.fail, weight: "bold")[ALARM since #name-of(every-period.find(each => each.run == trend.alarm.run))] } else if points == () { } else if has-value(points.last()) [
        Latest #figure-of(points.last(), trend)#if points.last().unchecked [, unchecked]
      ] else if points.last().suppressed [Latest: withheld] else [Latest: no figure]
    })))
    let limit = y(if trend.min == none { trend.max } else { trend.min })
    let (from, to) = if trend.min == none { (above, limit) } else { (limit, above + tall) }
    at(left, from, rect(width: wide, height: to - from, fill: beyond-fill))
    for (place, value) in trend.ticks.enumerate() {
      segment((left, y(value)), (width, y(value)), if place == 0 { 0.5pt + grey } else { 0.3pt + faint })
      at(0pt, y(value) - 2.2pt, box(width: left - 2.5pt, align(right, label(stated(value, trend.unit)))))
    }
    segment((left + inset, above), (left + inset, above + tall), 0.3pt + faint)
    if has-value(trend.baseline) { segment((left, y(trend.baseline.value)), (width, y(trend.baseline.value)), baseline-stroke) }
    segment((left, limit), (width, limit), limit-stroke)
    for (place, (one, next)) in points.windows(2).enumerate() {
      if has-value(one) and has-value(next) { segment((x(place), y(one.value)), (x(place + 1), y(next.value)), 0.5pt + accent.lighten(45%)) }
    }
    drawn(left + inset / 2, trend.baseline, "baseline")
    for (place, point) in points.enumerate() { drawn(x(place), point, point.state) }

    // The latest period is always named, and as many before it as have room.
    let (named, row) = (if is-small { 27pt } else { 36pt }, above + tall + 4pt)
    centred(left + inset / 2 - 4pt, row, label[Base])
    for place in range(points.len() - 1, -1, step: -calc.ceil(1.25 * named / pitch)) {
      let middle = calc.min(x(place), width - named / 2 + 2pt)
      if middle - named / 2 >= left + inset - 4pt {
        segment((x(place), above + tall), (x(place), above + tall + 1.5pt), 0.5pt + grey)
        centred(middle, row, label(name-of(periods.at(place))))
      }
    }
  })
}

#let legend(smallest) = {
  let sample(body) = box(width: 13pt, height: 7pt, baseline: 1pt, body)
  let shape(state) = sample(mark(6pt, 3.5pt, state, 2.4pt))
  let rule(stroke) = sample(segment((0pt, 3.5pt), (11pt, 3.5pt), stroke))
  set text(size: 8.2pt)
  (
    [#shape("alarm")Alarm: the limit is shown to be broken],
    [#shape("beyond")Beyond the limit, with no alarm],
    [#shape("within")Within it, which is no pass],
    [#sample(segment((6pt, -0.5pt), (6pt, 7.5pt), 0.9pt + accent))95% interval of one period],
    [#sample(at(0pt, 2pt, rect(width: 11pt, height: 5pt, fill: beyond-fill)) + segment((0pt, 2pt), (11pt, 2pt), limit-stroke))Limit, shaded beyond],
    [#shape("baseline")#rule(baseline-stroke)Baseline],
    [? No usable figure],
    [‡ Withheld, to protect a group of under #smallest patients],
  ).map(box).join([#h(7pt, weak: true) ])
}
