// The page on drafted reports. It has figures alone: the drafts are in the annex.
#import "figures.typ": *

#let drafted(name, ..by) = find("drafting." + name, ..by)
#let is-measured(each) = each != none and not (each.n == 0 and each.missing == 0)
#let named(each) = about.at(each.id).label
#let with-baselines = ("error_free", "significant_error", "errors")
#let drafters = (("", [The model]), ("normal_", [Always a normal report]), ("other_", [Another patient's draft]))

#let compact(title, rows, axis: percent-axis(70pt)) = if rows != () {
  block(above: 10pt, sheet(
    widths, (text(size: 9.4pt, fill: accent, title), [Value], [95% interval], axis, [Count], [Patients]),
    inset: 2.4pt, rows,
  ))
}
#let listing(title, names, ..axis) = compact(title, ..axis, names.map(name => drafted(name)).filter(is-measured).map(each => {
  (named(each), cells(each, drawn(each, 70pt)))
}))

// The three drafters of one measure share a scale.
#let baselines() = compact([Beside two baselines], with-baselines.filter(name => is-measured(drafted(name))).map(name => {
  let own = drafters.map(((start, who)) => (who, drafted(start + name))).filter(((_, each)) => each != none)
  let ends = (0, calc.max(..own.map(((_, each)) => scale-of(each).last())))
  band(widths, inset: 2.4pt, own.enumerate().map(((place, (who, each))) => (
    grid(columns: (76pt, 1fr), if place == 0 { strong(named(each)) }, text(fill: if place == 0 { ink } else { grey }, who)),
    cells(each, scaled(each, 70pt, limits-on(each), ends: ends, tone: if place > 0 { grey })),
  )))
}))

// A row for each slice, and a column for each of these measures that has such slices.
#let sliced(title, tags, columns) = {
  let has-tags(each) = each.by.keys().sorted() == tags and is-measured(each)
  let columns = columns.filter(name => figures("drafting." + name).any(has-tags))
  let slices = columns.map(name => figures("drafting." + name).filter(has-tags).map(each => each.by)).flatten().dedup()
  // An attribute with one group would only repeat the pooled figures.
  let slices = slices.filter(by => "group" not in by or slices.filter(other => other.attribute == by.attribute).len() > 1)
  if slices != () {
    block(above: 10pt, sheet(
      (1fr, ..columns.map(_ => 74pt)),
      (text(size: 9.4pt, fill: accent, title), ..columns.map(name => about.at("drafting." + name).label)),
      inset: 2.4pt,
      slices.map(by => (
        sentence(spaced(tags.map(tag => by.at(tag)).join(": "))),
        columns.map(name => estimate-of(drafted(name, ..by), stacked: true)),
      )),
    ))
  }
}

#let drafting-part() = if "drafting" in probes {
  let probe = probes.drafting
  let names = probe.metrics.keys().map(id => id.split(".").last())
  let per-100 = names.filter(name => about.at("drafting." + name).unit == "per_100")
  let harms = ("gain", "urgent_missed", "called_normal", "called_abnormal")
  let kinds = (
    "missed", "false_finding", "wrong_side", "wrong_place", "wrong_severity", "wrong_certainty",
    "invented_comparison", "omitted_comparison",
  )
  let placed = harms + kinds + per-100 + drafters.map(((start, _)) => with-baselines.map(name => start + name)).flatten()
  let has-reports = is-measured(drafted("error_free"))

  if has-reports { pagebreak(weak: true) }
  [#metadata(none) <drafting>]
  statement(probe)
  if has-reports {
    baselines()
    block(above: 5pt, small[
      A significant error is about an urgent or actionable finding. Neither baseline looks at the patient, so a model
      that does no better has not shown that it reads the images. The signed report is taken as right. The judge alone rules
      on another patient's draft: no review corrects that baseline.
    ])
    figure-table(harms.filter(name => name in names).map(name => "drafting." + name), with-slices: false)
    listing([Drafts with each kind of error], kinds)
    listing([Errors per 100 drafts], per-100, axis: [])
  }
  sliced([By finding], ("finding",), ("sensitivity", "specificity", "missed", "false_finding", "wrong_side"))
  sliced([By finding: details], ("finding",), ("wrong_place", "wrong_severity", "wrong_certainty", "invented_comparison", "omitted_comparison"))
  sliced([By group], ("attribute", "group"), ("error_free", "significant_error", "urgent_missed", "sensitivity", "specificity"))
  compact([Slices that have a limit], names.map(name => figures("drafting." + name)).flatten().filter(each => {
    each.by != (:) and limits-on(each) != ()
  }).map(each => ([#named(each), #each.slice], cells(each, drawn(each, 70pt)))))
  heading(level: 3)[Over all findings, repetition, and unusable drafts]
  figure-table(names.filter(name => name not in placed).map(name => "drafting." + name), with-slices: false)
}
