// The cautions of page 1. However full the page is, none is left out.
#import "data.typ": *

#let warnings(room) = {
  set text(size: 8.7pt)
  set par(leading: 0.45em)
  if report.licence.research_only {
    let terms = report.licence.restrictions.map(each => clipped(each, 60 + 30 * room))
    notice(tone: tones.fail)[*Research-only terms: clinical use may not be allowed.* #terms.join(". ").]
  }
  let unchecked = report.metrics.any(each => each.unchecked.any(task => task != "label"))
  let unchecked-labels = report.metrics.any(each => "label" in each.unchecked)
  let changes = (report.changes, ..report.attempts.map(each => each.changes)).flatten()
  let amended = changes.map(each => if each.starts-with("labels: ") { "the labels were" } else { "the plan was" }).dedup()
  let consequence(words) = if report.verdict == "pass" [, and none is in the verdict] else [, #words]
  let clock = signature.at("clock_warning", default: none)
  let lines = (
    (clock != none, [*A clock was wrong, so do not rely on the signature's date.* #clock]),
    (not report.complete, [*The run is incomplete.* The figures cover only what was answered.]),
    ..report.summary.cautions.map(each => (true, [*#clipped(each.fact, 150 + 30 * room)* #each.effect])),
    (report.criteria.any(c => c.example), [*Example limits are in use.* This site has not adopted them, so they cannot give a pass.]),
    (cohort.patients < report.method.precise_from, [*Only #several(cohort.patients, "patient").* That is too few to rely on any figure.]),
    (report.attempts != (), [
      *This is attempt #(report.attempts.len() + 1)* with this model and cohort#if amended != () [, and #amended.join(" and ") amended] (page #page-of(<plan>)).
    ]),
    (not was-asked, [*Only the model's drafted reports were read.* It could not be questioned.]),
    (report.requests.errors > 0, [*#several(report.requests.errors, "request") failed*, and the figures leave them out.]),
    (unchecked, [*Some figures are unchecked.* They rest on prose that no clinician has graded#consequence[so they cannot pass].]),
    (unchecked-labels, [*Some figures rest on unchecked labels.* A machine read those from reports#consequence[so they can neither pass nor fail].]),
    (report.metrics.any(is-corrected), [*A clinician's grades have corrected some figures* (page #page-of(<judge>)).]),
    (model.at("on_this_machine", default: none) != none, [
      *The model ran on a server*, and its name could not be verified#if model.at("on_this_machine", default: true) == false [. The images left this machine].
    ]),
  ).filter(line => line.first())
  if lines != () { notice(lines.map(line => line.last()).join(if room > 3 { linebreak() } else { [ #h(2pt)] })) }
}
