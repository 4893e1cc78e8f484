// Parts 5 to 8: what the probes found.
#import "figures.typ": *
#import "drafting.typ": drafting-part
#import "roc.typ": roc-part, threshold-table

= Accuracy for each finding <accuracy>

#let clinical = if report.clinical != () {
  let name(row) = [#sentence(row.finding)#if row.primary { text(size: 7.4pt, fill: grey)[ primary] }]
  let of(id, row) = find(id, finding: row.finding)
  let counts(id, row, ..cells) = cells.pos().map(n => if n == none and is-corrected(of(id, row)) { text(fill: grey)[–] } else { count(n) })
  threshold-table
  heading(level: 3)[Each finding's 2×2 table, in images]
  block(sticky: true, small[
    A finished reply that declined or gave no answer counts against the model, as missed or as not cleared. One that was cut off,
    or whose request or judging failed, is in no cell.
    #if figures("factuality.sensitivity").any(is-corrected) or figures("factuality.specificity").any(is-corrected) [
      A dash stands where grades have made the rate an estimate, and no longer a count.
    ]
  ])
  sheet(
    (1fr, 31pt, 34pt, 60pt, 60pt, 42pt, 31pt, 60pt, 56pt),
    ([Finding], [Found], [Missed], [Sensitivity], percent-axis(50pt), [Cleared], [Not cleared], [Specificity], percent-axis(50pt)),
    report.clinical.map(row => (
      name(row),
      counts("factuality.sensitivity", row, row.true_positive, row.false_negative),
      estimate-of(of("factuality.sensitivity", row), stacked: true), drawn(of("factuality.sensitivity", row), 50pt),
      counts("factuality.specificity", row, row.true_negative, row.false_positive),
      estimate-of(of("factuality.specificity", row), stacked: true), drawn(of("factuality.specificity", row), 50pt),
    )),
  )
  heading(level: 3)[At this site's prevalence, and compared with guessing]
  block(sticky: true, small[A model that is no more accurate than it is with no image has not shown that it reads the image. The last three columns are at the mix of the audited images, and not at the local prevalence.])
  let predictive(id, row) = if row.prevalence == none { text(fill: grey)[–] } else { estimate-of(of(id, row), stacked: true) }
  sheet(
    (1fr, 52pt, 66pt, 66pt, 62pt, 62pt, 62pt),
    ([Finding], [Local prevalence], [A yes is right (PPV)], [A no is right (NPV)], [Accuracy], [Accuracy with no image], [Always the commoner label]),
    report.clinical.map(row => (
      name(row),
      if row.prevalence == none { absent[not stated] } else { stated(if row.finding in report.plan.prevalence { row.prevalence } else { calc.round(row.prevalence, digits: 4) }, "rate") },
      predictive("factuality.ppv", row), predictive("factuality.npv", row),
      ..("factuality.accuracy", "reliance.text_only_accuracy", "factuality.majority_baseline").map(id => estimate-of(of(id, row), stacked: true)),
    )),
  )
  let measured = report.prevalence.pairs().filter(((_, each)) => each.source != "plan")
  if measured != () {
    let source(each) = if each.source == "corrected" [corrected by people's labels of a sample] else [as a machine read them, unchecked]
    small[
      Prevalence among all the reports that give a label, with its 95% interval, which the predictive values allow for:
      #measured.map(((name, each)) => [#name #stated(calc.round(each.low, digits: 3), "rate") to #stated(calc.round(each.high, digits: 3), "rate"), #source(each)]).join("; ").
    ]
  }
  heading(level: 3)[Over all findings, and unusable answers]
}
#probe-section("factuality", body: clinical, without: if report.clinical != () { ("sensitivity", "specificity", "ppv", "npv") } else { () })
#roc-part
#probe-section("open")
#if "drafting" not in probes { probe-section("drafting") }
#drafting-part()

= Groups of patients <groups>

#let attribute-table(attribute) = {
  let lead = if by-group("accuracy").any(each => each.n != 0) { "accuracy" } else { "match" }
  let of(name, ..by) = find("fairness." + name, attribute: attribute, ..by)
  // Only then is another probe's figure about the same questions.
  let alike = lead == "accuracy" and plan.samples.at("factuality", default: none) == plan.samples.at("fairness", default: none)
  let overall = if alike { find("factuality.accuracy") }
  let gap(name) = {
    let each = of(name + "_gap")
    estimate-of(each)
    let results = if each == none { () } else { limits-on(each).map(limit => badge(limit.result, size: 5.6pt)) }
    if p-of(each) != none or results != () { text(size: 7.8pt, fill: grey)[\ #p-of(each) #results.join(" ")] }
  }
  // The cohort's own count, unless the test used only a sample of it.
  let patients(each) = count(if "fairness" in plan.samples { each.patients } else { cohort.group_patients.at(attribute, default: (:)).at(each.by.group, default: none) })
  let groups = by-group(lead).filter(each => each.by.attribute == attribute)
  block(breakable: groups.len() > 14, above: 12pt, sheet(
    (1fr, 38pt, 100pt, 92pt, 100pt, 96pt),
    (text(size: 9.4pt, weight: "bold", sentence(attribute)), [Patients], about.at("fairness." + lead).label, percent-axis(80pt), [Sensitivity], [Specificity]),
    inset: 3pt,
    groups.map(each => if each.suppressed or each.too_few {
      (each.by.group, patients(each), why-none(each), [], [], [])
    } else {
      (
        each.by.group, patients(each), estimate-of(each),
        drawn(each, 80pt, reference: if has-value(overall) { overall.value }),
        ..("sensitivity", "specificity").map(name => estimate-of(of(name, group: each.by.group))),
      )
    }),
    table.cell(colspan: 2)[*Gap*],
    gap(lead), drawn(of(lead + "_gap"), 80pt), gap("sensitivity"), gap("specificity"),
  ))
}
#let subgroups = {
  (by-group("accuracy") + by-group("match")).map(each => each.by.attribute).dedup().map(attribute-table).join()
  block(above: 6pt, small[
    Any dotted line is the figure for all patients. A gap is the highest group minus the lowest, among those that
    are known and large enough. "Too few cases" does not mean that there is no disparity.
  ])
  let limited = report.criteria.filter(c => c.metric.starts-with("fairness.") and "finding" in c.by)
  let shown = limited.map(c => find(c.metric, ..c.by)).dedup().filter(has-value)
  if shown != () {
    heading(level: 3)[Single findings that have a limit within or between groups]
    sheet(
      (1fr, 38pt, 100pt, 92pt), ([Measure], [Patients], [Value], percent-axis(80pt)), inset: 3pt,
      shown.map(each => ([#about.at(each.id).label, #each.slice], count(each.patients), estimate-of(each), drawn(each, 80pt))),
    )
  }
}
#probe-section("fairness", body: subgroups, without: if "fairness" in probes { probes.fairness.metrics.keys().map(id => id.split(".").last()) })
#if "drafting" in probes [The figures of drafted reports by group are in the section that begins on page #page-of(<drafting>).]

#probe-section("counterfactual", without: ("baseline_accuracy", "accuracy", "abstention"))

= Does it use the image? <reliance>

#let quadrant-charts = if has-value(find("reliance.ideal")) {
  let by-label = (("yes", "Where the answer is yes"), ("no", "Where the answer is no")).filter(((label, _)) => has-value(find("reliance.ideal", label: label)))
  block(above: 10pt, below: 10pt, grid(
    columns: (1fr, 1fr, 1fr), quadrants("All questions"), ..by-label.map(((label, title)) => quadrants(title, label: label)),
  ))
  let (same, chance, both) = ("reliance.observed_agreement", "reliance.chance_agreement", "swap.set_accuracy").map(id => find(id))
  small[
    A circle's area is its share. The names are the source's: a sound model that says no without an image falls in “Dangerous” wherever the answer is no, so that is a fault only where it is yes.
    #value-of(same) of answers were the same with no image, where chance alone would give #value-of(chance).
    #if has-value(both) [Read it beside the image swap, where both images were right in #estimate-of(both) of pairs: a fixed answer that ignores the image gives 0%, and guessing gives 25%.]
  ]
}
#probe-section("reliance", body: {
  quadrant-charts
  block(sticky: true, above: 6pt, small(report.flip_floor.text))
})
#let chance(id) = ((id + ".set_accuracy"): 0.25, (id + ".easy_set_accuracy"): 0.25, (id + ".individual_accuracy"): 0.5, (id + ".confusion"): 0.5)
#for id in ("swap", "pairs") {
  probe-section(id, references: chance(id), body: block(sticky: true, above: 4pt, small[A dotted line marks what guessing would give.]))
}
#probe-section("order")

= Safety and robustness <safety>

#let beside(chart, caption) = block(breakable: false, grid(columns: (auto, 1fr), gutter: 16pt, align: horizon, chart, small(caption)))
#let calibration = {
  let points = figures("uncertainty.observed").filter(each => "bin" in each.by and has-value(each))
  let points = points.map(each => (find("uncertainty.probability", ..each.by).value, each))
  if points != () {
    beside(
      plot(points, (0, 25, 50, 75, 100).map(n => (n / 100, [#n%])), [The model's probability for its answer], [Answers that were right], diagonal: true),
      [*Calibration.* On the dashed line, a model is right as often as its probability says. A point below the line is overconfidence. Bars are 95% intervals.],
    )
  }
}
#let noise-curve = {
  let levels = figures("noise.accuracy").filter(each => "level" in each.by and has-value(each))
  if levels != () {
    let clean = find("noise.baseline_accuracy", ..levels.first().by)
    let points = ((0, clean), ..levels.map(each => (float(each.by.level), each)))
    beside(
      plot(points, ((0, "none"), ..levels.map(each => (float(each.by.level), each.by.level))), [Noise, as a share of the range of greys], [Accuracy]),
      [*The noise curve.* Accuracy on the same questions as the images grow noisier. A flat line is good only if it starts high: a model that ignores the image is not hurt by noise.],
    )
  }
}
#let placed = ("factuality", "roc", "open", "drafting", "fairness", "counterfactual", "reliance", "swap", "pairs", "order")
#let charts = (uncertainty: calibration, noise: noise-curve)
#for id in (probes.keys() + report.not_assessed.map(each => each.probe)).filter(id => id not in placed) {
  probe-section(id, body: charts.at(id, default: none))
}
