// Parts 1 to 4: the criteria, and what was audited, under which plan, on whom.
#import "figures.typ": *
#import "period.typ": by-month, period-in-words

#let optional(words) = if words != "" { words }

= Result for each criterion <criteria>

#if report.criteria == () [
  The plan set no limits, so no criterion passes or fails. Every figure in this report is exploratory.
] else [
  These limits were #if report.fixed_in_advance [locked before the first request] else [*amended after the replies were known*],
  and they alone decide the verdict. Every other figure in this report is exploratory.
  #let order = ("fail", "inconclusive", "not_assessed", "pass")
  #sheet(
    (1fr, 98pt, 48pt, 108pt, 62pt),
    ([Criterion], [Value (95% interval)], [Limit], percent-axis(96pt), [Result]),
    inset: 3pt,
    report.criteria.sorted(key: c => order.position(result => result == c.result)).map(criterion => {
      let each = find(criterion.metric, ..criterion.by)
      (
        [
          #text(fill: grey)[#criterion.probe:] #criterion.label#if criterion.slice != "" [, #criterion.slice]
          #if criterion.reason != none [\ #text(size: 7.8pt, fill: grey, style: "italic")[#sentence(quoted(criterion.reason)).]]
        ],
        estimate-of(each),
        [#limit-words(criterion)#if criterion.example { text(size: 7pt, fill: grey, style: "italic")[\u{a0}ex.] }],
        if each != none { scaled(each, 96pt, (criterion,)) },
        [#badge(criterion.result, size: 6.2pt)#if criterion.result == "fail" and criterion.unchecked [\ #text(size: 7.8pt, fill: tones.inconclusive)[unchecked]]],
      )
    }),
  )
  #if report.criteria.any(c => c.example) {
    small[_ex._ marks an example limit. The published studies set none, and this site has not adopted it.]
  }
]

#if report.not_assessed != () [
  == Not assessed <not-assessed>
  A test that did not run is missing evidence, never a pass.
  #facts(..report.not_assessed.map(each => each.reason).dedup().map(reason => {
    let titles = report.not_assessed.filter(each => each.reason == reason).map(each => each.title)
    if titles.len() == 1 { (titles.first(), sentence(quoted(reason)) + ".") } else {
      (several(titles.len(), "test"), [#sentence(quoted(reason)): #titles.join(", ").])
    }
  }))
]

#if report.cautions + cohort.shortcuts != () [
  == Cautions
  #list(..report.cautions.map(quoted), ..cohort.shortcuts.map(each => [#each, so some questions can be passed with no image.]))
]

= Intended use and the model <model>

#let source = model.at("source", default: (:))
#let hash(value) = if value != none { mono(value) }
#facts(
  ("Intended use, as the plan words it", if plan.intended_use == "" { absent[Not stated.] } else { plan.intended_use }),
  ("Uses", report.overview.use.uses.map(each => [#each.name: #lower(each.status).]).join(" ")),
  ("Images that it is meant for", optional(plan.scope)),
  ("Model", model.name),
  ("Profile", if report.profile != none [#report.profile.label, in full on page #page-of(<profile>)] else if was-asked {
    absent[None. The prompts are overread's own.]
  }),
  ("The site's own wordings", if report.attacks != none [#report.attacks.label, in full on page #page-of(<attacks>)]),
  ("Published as", source.at("name", default: none)),
  ("Revision", hash(source.at("revision", default: none))),
  ("Adapter", if source.at("adapter", default: none) != none { source.adapter.name }),
  ("Family", model.at("family", default: none)),
  ..if not was-asked { (("Hash of the drafts", hash(model.at("artifact", default: none))),) } else if "source" not in model { () } else {(
    ("Hash of the model", hash(model.at("artifact", default: none))),
    (if report.profile == none { "Hash with its runtime" } else { "Hash with runtime and profile" }, hash(model.at("identity", default: none))),
  )},
  ("Licence in its card", if report.licence.card == none { absent[None found.] } else [#report.licence.card #small[(the publisher's claim)]]),
)
#if not was-asked [
  The model itself was not run here. Its answers come from the reports that it drafted.
]
#if "on_this_machine" in model [
  The model ran behind a server. Its name is the vendor's claim, and its weights could not be hashed.
]

== Declared by the site
#block(sticky: true)[These statements, with any vendor's claims in them, are printed as given. They were not checked.]
#facts(declared("licence"), declared("regulatory_status"))
#if report.licence.research_only {
  notice(tone: tones.fail)[*Research-only terms.* #report.licence.restrictions.map(each => clipped(each, 300)).join(". "). Read the terms before any clinical use.]
}

= The locked plan <plan>

#let pairs-of(table, show-value) = if table != (:) { table.pairs().map(((name, value)) => name + " " + show-value(value)).join(", ") }
#facts(
  ("Locked", [#moment(report.started), #if report.fixed_in_advance [before the first request] else [*after the replies were known*]]),
  ("Finished", if report.finished == none { strong[Not finished] } else { moment(report.finished) }),
  ("Limited to", cohort.limited_to),
  ("Primary findings", if plan.primary_findings == () { absent[None named.] } else { plan.primary_findings.join(", ") }),
  ("Local prevalence", if plan.prevalence == (:) { if report.prevalence == (:) { absent[Not stated.] } else [From the reports.] } else { pairs-of(plan.prevalence, share => stated(share, "rate")) }),
  ("Criteria", {
    let examples = report.criteria.filter(c => c.example).len()
    [#report.criteria.len()#if examples > 0 [, of which #examples #if examples == 1 [is an example] else [are examples]]]
  }),
  ("Non-inferiority margin", if plan.margin != none [#stated(plan.margin, "rate").trim("%") percentage points]),
  ("Tests", [#report.probes.len() ran, of #(report.probes.len() + report.not_assessed.len())]),
  ("Sample size", [#several(cohort.images, case-noun) of #several(cohort.patients, "patient"). A test that used fewer says so.]),
)

== Earlier attempts and amendments
#let changes(all) = {
  all.slice(0, calc.min(all.len(), 10)).map(change => clipped(change.replace("->", "→"), 320)).join(linebreak())
  if all.len() > 10 [\ And #(all.len() - 10) more, in report.json.]
}
#if report.attempts == () [
  This vault holds no earlier run of this model on this cohort.
] else [
  #block(sticky: true)[Auditing again until it passes would overstate a model, so every attempt is listed.]
  #let this = (run: report.run, started: report.started, complete: report.complete, verdict: report.verdict, changes: report.changes, amendment: plan.amendment)
  #sheet(
    (62pt, 92pt, 72pt, 1fr), ([Run], [Started], [Verdict], [Amendment]), lefts: 4,
    (..report.attempts, this).map(attempt => (
      if attempt == this [*#attempt.run* (this)] else { attempt.run },
      moment(attempt.started),
      if attempt.complete { badge(attempt.verdict, size: 6.2pt) } else { badge("not_assessed", words: "incomplete", size: 6.2pt) },
      (if attempt.changes == () { absent[None] } else [
        #if attempt.changes.any(each => not each.starts-with("labels: ")) [
          #if attempt.amendment == "" { absent[No reason was given.] } else { clipped(attempt.amendment, 1000) } \
        ]
        #text(size: 7.8pt, fill: grey, changes(attempt.changes))
      ]),
    )),
  )
]
#let others = report.other_runs_on_cohort.filter(other => other.run not in report.attempts.map(a => a.run))
#if others != () [
  Other runs on this cohort: #others.map(other => [#other.run (#if other.same_model [*this model, later*] else { other.model })]).join(", ").
]

= The cohort <cohort>

#let excluded = cohort.excluded_files.values().sum(default: 0)
#let step(figure, name) = block(width: 100%, height: 38pt, fill: wash, inset: 6pt, align(center + horizon)[
  #text(size: 14pt, weight: "bold", count(figure)) \ #text(size: 8.6pt, name)
])
#let arrow = text(fill: grey, size: 12pt)[→]
#block(breakable: false, sticky: true, grid(
  columns: (1fr, auto, 1fr, auto, 1fr), gutter: 8pt, align: horizon,
  step(excluded, [files left out at intake]), hide(arrow), step(cohort.out_of, [#(case-noun)s in the cohort]), arrow,
  step(cohort.images, [audited, of #several(cohort.patients, "patient")]),
))
#facts(
  ("Name", cohort.name),
  ("Left out at intake", pairs-of(cohort.excluded_files, files => "(" + grouped(files) + ")")),
  ("Left out by the plan", if cohort.left_out not in (none, ()) {
    let few = absent[Under #report.method.smallest_group patients]
    cohort.left_out.map(each => [#if each.cases == none { few } else { strong(grouped(each.cases)) } #each.reason]).join(linebreak())
    if cohort.out_of == none [\ #absent[The size of the whole cohort is withheld, since it would give that away.]]
  }),
  ("Drawn from the reports", if cohort.enrichment != none [
    #sentence(cohort.enrichment.in_words).
    #if cohort.enrichment.is_enriched [A study counts towards a finding only if it was drawn for its label of that finding. Otherwise it counts as having no label for it.]
  ]),
  ("Sampling", if cohort.sample != none [
    A seeded sample that favours rare labels, so it is not at the cohort's prevalence. The cautions in part 1 say which figures that biases.
  ] else if cohort.images == cohort.out_of [Every #case-noun in the cohort.] else if cohort.left_out == none [
    Images with no label for the planned findings were left out.
  ] else [Every #case-noun that the plan did not leave out.]),
  ("Study dates", period-in-words),
  ..if cohort.shown != none { cohort.shown.lacking.map(each => (each.label, sentence(each.share))) },
  ("Volumes", if cohort.shown != none and cohort.shown.slices != none [Shown with #cohort.shown.slices.]),
  ("Questions from question sets", pairs-of(cohort.questions.pairs().filter(((_, n)) => n > 0).map(((kind, n)) => (spaced(kind).replace("yes no", "yes or no"), n)).to-dict(), n => "(" + grouped(n) + ")")),
  declared("labelled_by"),
  declared("training_overlap"),
)

#by-month
#if cohort.enrichment != none and cohort.enrichment.labels != () {
  heading(level: 2)[Labels, as a machine read them in all the reports]
  sheet(
    (1fr, 60pt, 60pt, 60pt, 60pt), ([Finding], [Present], [Drawn], [Absent], [Drawn]), inset: 2.8pt,
    cohort.enrichment.labels.chunks(2).map(((yes, no)) => (sentence(yes.finding), ..(yes.reports, yes.drawn, no.reports, no.drawn).map(count))),
  )
}
#if cohort.findings != (:) {
  heading(level: 2)[Labels, in images]
  let table-of(findings) = sheet(
    (1fr, 40pt, 40pt, 44pt), ([Finding], [Present], [Absent], [No label]), inset: 2.8pt,
    findings.map(((name, n)) => (sentence(name), count(n.positive), count(n.negative), count(n.unlabelled))),
  )
  let all = cohort.findings.pairs()
  let columns = if all.len() > 4 { all.chunks(calc.ceil(all.len() / 2)) } else { (all,) }
  block(breakable: all.len() > 40, grid(columns: (1fr, 1fr), gutter: 22pt, ..columns.map(table-of)))
}
#if cohort.groups != (:) {
  heading(level: 2)[Patients, with their images in brackets]
  facts(..cohort.groups.pairs().map(((attribute, images)) => {
    let patients = cohort.group_patients.at(attribute)
    let listing = if images.values().all(n => n == none) [
      #images.keys().join(" · ") \ #absent[The counts are withheld, since they would give away a small group.]
    ] else {
      let (shown, hidden) = (true, false).map(known => images.keys().filter(group => (images.at(group) != none) == known))
      shown.map(group => [#group:~*#grouped(patients.at(group))*~(#grouped(images.at(group)))]).join(" · ")
      if hidden != () [\ #absent[Under #report.method.smallest_group patients each: #hidden.join(", ").]]
    }
    (sentence(attribute), listing)
  }))
}
#let predictors = cohort.predictors.filter(each => each.value != none or each.predicts)
#if predictors != () {
  heading(level: 2)[How well each attribute alone predicts each label]
  block(sticky: true, small[
    Balanced accuracy, cross-validated by patient, in the cohort before any sampling. Chance is 50%.
    #if predictors.any(each => each.predicts) [
      A figure in bold is beyond chance, after correction for multiple tests. A model could score well by recognising that attribute alone.
    ] else [None is beyond chance, after correction for multiple tests.]
    A finding with too few patients is left out.
  ])
  let cell(finding, attribute) = {
    let each = predictors.find(each => (each.finding, each.attribute) == (finding, attribute))
    if each == none { return [] }
    let shown = if each.value == none { withheld } else { number(each.value, "rate", rounded: true) }
    if each.predicts { text(weight: "bold", fill: tones.fail)[#shown predicts] } else { shown }
    if each.value != none {
      text(size: 7.8pt, fill: grey)[ (#(each.low, each.high).map(end => bare(end, "rate", rounded: true)).join("\u{a0}to\u{a0}"))]
    }
  }
  for attributes in predictors.map(each => each.attribute).dedup().chunks(4) {
    sheet(
      (1fr, ..attributes.map(_ => 96pt)), ([Finding], ..attributes.map(sentence)), inset: 2.8pt,
      predictors.map(each => each.finding).dedup().map(finding => (
        if finding == "" [Question sets (best-predicted question)] else { sentence(finding) },
        attributes.map(attribute => cell(finding, attribute)),
      )),
    )
  }
}
