// When the studies were made, by month. A month of few patients is joined to its neighbours.
#import "charts.typ": *

#let period = cohort.period
#let names = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
#let month(written) = names.at(int(written.slice(5)) - 1) + "\u{a0}" + written.slice(0, 4)
#let months(first, last) = if first == last { month(first) } else { month(first) + " to " + month(last) }
#let few = [under #report.method.smallest_group patients]

#let period-in-words = if period == none { absent[Not recorded by the release that made this run.] } else if period.months == () {
  absent(if period.undated == cohort.images [No study has a date.] else [Withheld, since #few have a dated study.])
} else [
  #months(period.months.first().first, period.months.last().last).
  #if period.undated == none [The studies of #few have no date.] else if period.undated > 0 [With no date: #grouped(period.undated).]
]

#let by-month = if period != none and period.months != () {
  let spans = period.months
  let most = calc.max(1, ..spans.map(span => span.cases).filter(cases => cases != none))
  heading(level: 2)[The period, by month]
  let notes = (
    if spans.any(span => span.first != span.last) [A month of #few is joined to its neighbours.],
    if spans.any(span => span.cases == none) [#withheld Withheld, since it would give away the number with no date.],
  ).filter(note => note != none)
  if notes != () { block(sticky: true, small(notes.join(" "))) }
  let table-of(rows) = sheet(
    (1fr, 34pt, 84pt), ([Month], sentence(case-noun) + "s", []), inset: 2.4pt,
    rows.map(span => (
      months(span.first, span.last), count(span.cases),
      if span.cases != none { align(left, rect(width: 80pt * span.cases / most, height: 5pt, fill: accent.lighten(35%))) },
    )),
  )
  let columns = if spans.len() > 4 { spans.chunks(calc.ceil(spans.len() / 2)) } else { (spans,) }
  block(breakable: spans.len() > 40, grid(columns: (1fr, 1fr), gutter: 22pt, ..columns.map(table-of)))
}
