// The report, and how its figures are found and written.
#import "style.typ": *
#import "numbers.typ": *

#let report = json(bytes(sys.inputs.content))
#let (plan, model, cohort, signature) = (report.plan, report.model, report.cohort, report.signature)
#let probes = report.probes.map(probe => (probe.id, probe)).to-dict()
#let about = report.probes.map(probe => probe.metrics).join(default: (:))

#let by-id = {
  let found = (:)
  for each in report.metrics {
    if each.id not in found { found.insert(each.id, ()) }
    found.at(each.id).push(each)
  }
  found
}
#let figures(id) = by-id.at(id, default: ())
#let find(id, ..by) = figures(id).find(each => each.by == by.named())
// A fairness figure for each group of patients, over all findings.
#let by-group(name) = figures("fairness." + name).filter(each => each.by.keys().sorted() == ("attribute", "group"))
#let limits-on(each) = report.criteria.filter(c => c.metric == each.id and c.by == each.by)
#let outcomes = (pass: "met", fail: "failed", inconclusive: "undecided", not_assessed: "not tested")

#let p-words(p, rounded: false) = "p\u{a0}" + if rounded { if p > 0.01 { "≈\u{a0}" } else { "≤\u{a0}" } + fixed(p, 2) } else if p < 0.001 {
  "<\u{a0}0.001"
} else { "=\u{a0}" + fixed(p, 3) }
#let p-of(each) = if each != none and each.p_adjusted != none { p-words(each.p_adjusted, rounded: each.rounded) }

#let judged-mark = super(typographic: false, size: 0.72em, text(fill: tones.inconclusive, weight: "bold")[U])
#let missing-mark = super(typographic: false, size: 0.72em, text(fill: tones.inconclusive, weight: "bold")[M])
#let marks(each) = {
  if each.imprecise { text(fill: grey)[†] }
  if each.at("incomplete", default: false) { missing-mark }
  if each.at("unchecked", default: ()) != () { judged-mark }
}

// Only a figure that is itself about a few patients has too few cases. Another is withheld to protect those.
#let why-none(each) = absent(if each == none { "not measured" } else {
  let is-of-a-few = ("label", "group", "attribute").any(tag => tag in each.by) or each.id.ends-with(regex("sensitivity|specificity|missed"))
  if each.unread { "replies not read" } else if not report.complete and (each.n == 0 or each.too_few) { "not reached" } else if each.n == 0 {
    if each.missing == 0 or "quadrant" in each.by or "bin" in each.by { "no cases" } else { "no usable replies" }
  } else if each.suppressed and not is-of-a-few { "withheld" } else if each.suppressed or each.too_few or "attribute" in each.by {
    "too few cases"
  } else { "undefined" }
})
#let value-of(each) = {
  if has-value(each) { [#number(each.value, about.at(each.id).unit, rounded: each.rounded)#marks(each)] } else { why-none(each) }
}
#let interval-of(each, signed: false) = {
  if has-value(each) and each.low != none {
    let ends = (each.low, each.high)
    ends.map(end => bare(end, about.at(each.id).unit, rounded: each.rounded, signed: signed)).join("\u{a0}to\u{a0}")
  }
}
#let is-corrected(each) = has-value(each) and each.uncorrected != none
// The value as the replies were first read, under one that grades have corrected.
#let uncorrected-of(each) = if is-corrected(each) {
  linebreak()
  text(size: 6.4pt, fill: grey, number-width: "proportional")[uncorrected~#number(each.uncorrected, about.at(each.id).unit, rounded: each.rounded)]
}
// The value with its interval, in one cell.
#let estimate-of(each, stacked: false) = {
  value-of(each)
  if has-value(each) {
    if stacked { linebreak() } else { [ ] }
    text(size: 7.8pt, fill: grey)[(#interval-of(each))]
    uncorrected-of(each)
  }
}
#let withheld = text(fill: grey)[‡]
#let count(value) = if value == none { withheld } else { grouped(value) }
#let count-of(each) = {
  if each == none { return }
  if each.k != none { grouped(each.k) + "/" }
  count(each.n)
  if each.missing not in (none, 0) {
    let left-out = ((each.missing - each.unclear, "missing"), (each.unclear, "unclear"))
    for (cases, why) in left-out { if cases != 0 { text(size: 7.4pt, fill: grey)[ +#cases\u{a0}#why] } }
  }
}

#let declared(id) = {
  let entry = report.declarations.find(each => each.id == id)
  (entry.label, if entry.text in (none, "") { absent[Not declared.] } else { entry.text })
}
#let reason = signature.at("reason", default: none)
#let decision-tone = (
  "approved": if report.verdict == "pass" { tones.pass } else { tones.inconclusive },
  "approved with conditions": tones.inconclusive, "rejected": tones.fail,
).at(signature.meaning, default: accent)
#let runtime = (model.at("runtime", default: none), model.at("precision", default: none))
#let runtime = runtime.filter(each => each != none).join(", ")
// A sheet of a vendor's reports takes no questions.
#let was-asked = "questions" in model.at("abilities", default: ("questions",))
// A case is one image, unless the profile shows more of its study.
#let case-noun = if plan.profile != none and plan.profile.show != () { "case" } else { "image" }
#let page-of(part) = context link(part, str(locate(part).page()))
