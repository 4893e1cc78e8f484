// What every probe's section is made of. A new probe needs nothing more.
#import "charts.typ": *

#let scale-of(each) = {
  let metric = about.at(each.id)
  // These have no natural end, so the scale reaches just past the interval and any limit.
  let step = (bits: 1, count: 1, per_100: 100).at(metric.unit, default: none)
  if step == none { return metric.range }
  let limits = limits-on(each).map(limit-of)
  (0, step * calc.ceil(calc.max(step, ..limits, if has-value(each) and each.high != none { each.high } else { 0 }) / step))
}
#let tone-of(limits) = {
  let results = limits.map(limit => limit.result)
  let worst = ("fail", "inconclusive", "pass").find(result => result in results)
  if worst == none { accent } else { tones.at(worst) }
}
// A column's axis is that of a rate, so any other scale is written on its row.
#let scaled(each, width, limits, reference: none, ends: none, tone: none) = {
  let (ends, unit) = (if ends == none { scale-of(each) } else { ends }, about.at(each.id).unit)
  let names = if unit != "rate" {
    ends.map(end => fixed(end * if in-percent(unit) { 100 } else { 1 }, 0, signed: ends.first() < 0))
  }
  forest(each, ends, width, limits: limits, reference: reference, tone: if tone == none { tone-of(limits) } else { tone }, names: names)
}
#let drawn(each, width, reference: none) = if each != none { scaled(each, width, limits-on(each), reference: reference) }

#let statement(probe) = {
  heading(level: 2, probe.title)
  block(sticky: true, below: 6pt)[#probe.asks #probe.matters]
  block(sticky: true, small({
    set par(leading: 0.45em)
    [_Source and departures:_ #probe.source]
    for remark in probe.remarks [ #quoted(remark)]
  }))
}

// A metric's pooled figure, the slices that it leads with, and any slice that has a limit.
#let widths = (1fr, 56pt, 62pt, 82pt, 52pt, 35pt)
#let cells(each, drawing) = (
  value-of(each), text(size: 8.4pt, fill: grey, [#interval-of(each)#uncorrected-of(each)]), drawing,
  text(size: 8.4pt, count-of(each)), text(size: 8.4pt, count(each.patients)),
)
#let rows-of(id, references, with-slices) = {
  let metric = about.at(id)
  let all = figures(id).filter(each => with-slices or each.by == (:))
  let pooled = all.find(each => each.by == (:))
  let slices = all.filter(each => each.by != (:) and (each.by.keys() == metric.leads_with or ("technique" in each.by and "label" not in each.by) or limits-on(each) != ()))
  if pooled == none and slices == () and all != () { slices = all.filter(each => each.by.keys() == all.first().by.keys()) }
  if all.all(each => each.n == 0 and each.missing == 0) { return () }
  let row(each) = cells(each, drawn(each, 70pt, reference: references.at(id, default: none)))
  let with-p(each) = if p-of(each) != none { text(size: 7.8pt, fill: grey)[ (#p-of(each))] }
  let name = [#metric.label#with-p(pooled) \ #text(size: 7.8pt, fill: grey, metric.meaning)]
  let rows = (
    if pooled == none { table.cell(colspan: 6, breakable: false, name) } else { (name, row(pooled)) },
    slices.map(each => (pad(left: 10pt)[#sentence(each.slice)#with-p(each)], row(each))),
  )
  if slices.len() in range(1, 9) { band(widths, inset: 3pt, rows) } else { rows }
}

#let figure-table(ids, references: (:), with-slices: true) = {
  let rows = ids.map(id => rows-of(id, references, with-slices)).flatten()
  if rows == () { absent[No case has been answered.] } else {
    sheet(
      widths,
      ([Measure], [Value], [95% interval], percent-axis(70pt), [Count], [Patients]),
      inset: 3pt, rows,
    )
  }
}

// A probe's section. `body` comes before the table, from which `without` is left out.
#let probe-section(id, body: none, without: (), references: (:)) = {
  if id in probes {
    let probe = probes.at(id)
    statement(probe)
    let worst = report.techniques.filter(each => each.metric in probe.metrics)
    if worst != () { block(sticky: true, below: 6pt, list(..worst.map(each => each.text))) }
    body
    let ids = probe.metrics.keys().filter(name => name.split(".").last() not in without)
    if ids != () { figure-table(ids, references: references) }
  } else {
    let skipped = report.not_assessed.find(each => each.probe == id)
    if skipped != none {
      block(breakable: false)[#badge("not_assessed") #h(2pt) *#skipped.title*: #quoted(skipped.reason).]
    }
  }
}
