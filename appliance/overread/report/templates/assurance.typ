// Parts 9 to 12: how far the figures can be trusted, and how to check the report.
#import "figures.typ": *

= The judge, and example failures <judge>

#let tasks = (report.metrics.map(each => each.judged + each.unchecked).flatten() + report.agreement.keys()).dedup().sorted()
A bare yes or no is taken as it is. A reply in prose is interpreted by rules, or by a second program, the judge: here _#report.judge.name;_.
#if tasks == () [No figure in this report depends on either.] else [
  Either can misread, so a figure that rests on prose is marked #judged-mark and cannot pass until this site's
  clinicians have graded a blinded random sample of this run's own replies. Their grades then correct the figure, and its
  interval allows for the replies that were not graded (two-phase sampling). Agreement is shown for information, and decides nothing.
  #if "label" in tasks [
    The task _label_ checks the labels that a machine read from the radiologists' reports. No figure that rests on them passes or
    fails until a sample is graded, blind to the model's answer and to the machine's label. A case with a wrong label then counts under the right one.
    The sample has more than its share of the labels that the model disputes, so its agreement is not that of the whole cohort.
  ]
  #let shown(found, name, unit: "rate") = {
    let each = found.at(name, default: none)
    if each == none or each.value == none { text(fill: grey)[–] } else [
      #number(each.value, unit) \ #text(size: 7.8pt, fill: grey)[(#bare(each.low, unit) to #bare(each.high, unit))]
    ]
  }
  #sheet(
    (1fr, 40pt, 62pt, 62pt, 62pt, 62pt, 62pt),
    ([The judge's task], [Replies graded], [Agreement], [Kappa], [Sensitivity], [Specificity], [This run's replies]),
    tasks.map(task => {
      let found = report.agreement.at(task, default: none)
      let state = if found != none and found.checked { badge("pass", words: "graded", size: 6.2pt) } else {
        badge("inconclusive", words: "unchecked", size: 6.2pt)
      }
      if found == none { (sentence(task), "0", table.cell(colspan: 4, absent[No clinician has graded a sample.]), state) } else {
        let between = found.at("between_reviewers", default: none)
        (
          sentence(task), str(found.n), shown(found, "agreement"), shown(found, "kappa", unit: "score"),
          shown(found, "sensitivity"), shown(found, "specificity"), state,
          table.cell(colspan: 7, align: left, pad(left: 10pt, small[
            #found.summary
            #if between != none [Two reviewers agreed with each other on #number(between.agreement.value, "rate") of #between.n replies.]
          ])),
        )
      }
    }),
  )
]
#if report.overridden [Reviewers' overrides take the place of some of the judge's readings in this run.]

Example failures hold patients' images and the model's words about them, so they are not in this
report. A signer can export them as an encrypted annex, with #mono[overread annex #report.run].

= Runtime, speed and other versions <runtime>

#let parity = model.at("parity", default: none)
#let neighbours = report.flip_floor.neighbours
#let halved = report.halved_batches
#let margin(shift) = fixed(shift, if shift < 0.001 { 6 } else { 3 })
#let gpu = model.at("gpu", default: none)
#block(sticky: true)[The figures hold for this runtime and precision alone.]
#facts(
  ("Runtime", runtime),
  ("Graphics card", if gpu != none { gpu.at("name", default: none) }),
  ("Cap on image size", if model.at("max_pixels", default: none) != none [#grouped(model.max_pixels) pixels]),
  ("Parity with its source", if parity == none [#badge("not_assessed") #h(2pt) There were no source weights to compare it with.] else if parity.result != "pass" {
    badge("inconclusive", words: parity.result)
  } else [
    #badge("pass") #h(2pt) Of #parity.requests fixed requests on drawn images, #parity.changed_answers answers and
    #parity.changed_texts texts changed. Margins between yes and no moved by up to #margin(parity.max_margin_shift),
    where the limit is #parity.limits.max_shift.
  ]),
  ("Dependence on neighbours", if neighbours == none [Not measured.] else [
    Fixed requests were asked alone and in three different batches. That changed #neighbours.changed_answers of #neighbours.questions answers
    and #neighbours.changed_texts of #neighbours.texts texts, and moved margins by up to #margin(neighbours.max_margin_shift).
  ]),
  ("Batches halved", if halved != none [#grouped(halved)#if halved > 0 [, after they failed. That cost time, and by itself lost no reply.]]),
  ("Requests", [#grouped(report.requests.total) in all: #grouped(report.requests.computed) computed, #grouped(report.requests.reused) answered from stored replies, #grouped(report.requests.errors) failed]),
  ("Speed", if was-asked and report.pace.seconds_each != none [
    #if report.pace.seconds_each < 0.001 [Under 0.001] else { fixed(report.pace.seconds_each, 3) } seconds a request, over #grouped(report.pace.requests).
    They were answered in batches, so one request alone takes longer.
  ]),
)

== Comparison with another run
#let found = report.comparison
#if found == none [No comparison was asked for.] else {
  let test = found.non_inferiority
  let outcomes = (pass: "non-inferior", fail: "inferior", inconclusive: "inconclusive", not_assessed: "not assessed")
  let other = found.first.model
  let listed(regressions) = list(..regressions.map(each => quoted(each.text)))
  if found.regressions == () { par(found.search.text) } else {
    notice(tone: tones.fail)[*#found.search.text* #listed(first(found.regressions, 12))]
    if found.regressions.len() > 12 { small(listed(found.regressions.slice(12))) }
  }
  if found.suspected_regressions != () { notice[#found.search.suspected_text #listed(found.suspected_regressions)] }
  facts(
    ("Reference", [#found.first.run: #other.name (#(other.runtime, other.precision).filter(each => each != none).join(", "))]),
    ("Its profile", if found.first.profile != found.second.profile {
      strong(if found.first.profile == none [None] else { found.first.profile.label }) + [, unlike this run]
    }),
    ("Floor under the flip rates", if found.differences.any(each => each.id == "reliance.flip_rate") [
      Reference: #found.first.flip_floor.brief. This run: #found.second.flip_floor.brief.
    ]),
    ("Paired on", [#several(found.cohort.images, "image") of #several(found.cohort.patients, "patient")]),
    ("Result", [
      #badge(test.result, words: outcomes.at(test.result)) #h(2pt)
      #if test.margin == none [Neither plan set a margin.] else [
        At a margin of #stated(test.margin, "rate").trim("%") points, #if test.prespecified [set beforehand.] else [*which was not set beforehand*.]
      ]
    ]),
    ("Changed readings", if found.readings != none and found.readings.value != none and not found.readings.has_misread {
      let read = found.readings
      [
        #grouped(read.k) of #grouped(read.n): #number(read.value, "rate") (#bare(read.low, "rate") to #bare(read.high, "rate")).
        #read.worse went from right to wrong, and #read.better from wrong to right (#p-words(read.p)).
      ]
    }),
  )
  for callout in found.callouts { notice(tone: tones.fail, callout) }

  let checks = test.criteria
  let check-on(each) = checks.find(c => c.metric == each.id and c.by == each.by)
  let rows = found.differences.filter(each => each.decides).sorted(key: each => checks.position(c => c == check-on(each))) + found.differences.filter(each => {
    not each.decides and has-value(each) and in-percent(about.at(each.id).unit) and (
      limits-on(each) != () or (each.by == (:) and about.at(each.id).is_key_figure)
    )
  })
  let widest = calc.max(0.1, if test.margin == none { 0 } else { 1.5 * test.margin }, ..rows.filter(has-value).map(each => calc.max(calc.abs(each.low), calc.abs(each.high))))
  let reach = calc.ceil(widest * 10) / 10
  if rows != () {
    sheet(
      (1fr, 36pt, 42pt, 40pt, 96pt, 88pt, 64pt),
      ([Measure], [Patients], [Reference], [This run], [Change, in points], axis(80pt, fixed(-100 * reach, 0), "0", fixed(100 * reach, 0, signed: true)), [Result]),
      inset: 3pt,
      rows.map(each => {
        let (metric, check) = (about.at(each.id), check-on(each))
        (
          [
            #if check == none { text(fill: grey)[#probes.at(each.id.split(".").first()).title: ] }#metric.label#if each.slice != "" [, #each.slice]
            #if check != none and check.reason != none [\ #text(size: 7.8pt, fill: grey, style: "italic")[#sentence(check.reason).]]
          ],
          count(each.patients), number(each.first, metric.unit, rounded: each.rounded), number(each.second, metric.unit, rounded: each.rounded),
          if has-value(each) [#bare(each.value, metric.unit, rounded: each.rounded, signed: true)#marks(each) #text(size: 7.8pt, fill: grey)[(#interval-of(each, signed: true))]] else { absent[too few cases] },
          forest(each, (-reach, reach), 80pt, limits: if check == none { () } else { ((min: -test.margin),) }, tone: if check == none { accent } else { tones.at(check.result) }),
          if check != none { badge(check.result, words: outcomes.at(check.result), size: 6pt) } else if metric.better != none { text(size: 7.4pt, fill: grey)[#metric.better is better] },
        )
      }),
    )
  }
  // Counts of errors have no place on an axis of points.
  let counts = found.differences.filter(each => each.by == (:) or limits-on(each) != ()).filter(each => {
    about.at(each.id).unit in ("count", "per_100") and about.at(each.id).better != none and has-value(each)
  })
  if counts != () {
    block(above: 8pt, sheet(
      (1fr, 36pt, 42pt, 40pt, 184pt, 64pt),
      ([Errors in drafts], [Patients], [Reference], [This run], [Change, in errors], []),
      inset: 3pt,
      counts.map(each => {
        let metric = about.at(each.id)
        (
          [#metric.label#if each.slice != "" [, #each.slice]],
          count(each.patients), number(each.first, metric.unit, rounded: each.rounded), number(each.second, metric.unit, rounded: each.rounded),
          [#bare(each.value, metric.unit, rounded: each.rounded, signed: true)#marks(each) #text(size: 7.8pt, fill: grey)[(#interval-of(each, signed: true))]],
          text(size: 7.4pt, fill: grey)[#metric.better is better],
        )
      }),
    ))
  }
  block(above: 6pt, small[
    Both runs' figures are over the cases that both answered. Only rows with a result decide.
    #found.warnings.join(" ")
    #for reason in found.not_compared.map(each => each.reason).dedup() [
      Not compared (#quoted(reason)): #found.not_compared.filter(each => each.reason == reason).map(each => each.title).join(", ").
    ]
  ])
}

= Limits, monitoring and standards <limits>

== What this audit cannot show
- It describes this model, runtime and wording on this cohort. Other patients, scanners, prompts or versions need an audit of their own.
- The site's labels are taken as true#if "label" in tasks [, or for those that a machine read, the reports as a clinician reads them]. Where they are no reference standard, read sensitivity and specificity as agreement.
- It can match patients only on what is recorded. A model may still lean on something that goes with a finding, such as a chest drain.
- It tests the model alone, on stored images. It says nothing of how clinicians work with it, or of patients' outcomes.
- Any attacks are a fixed set. A model that resists them may not resist others.
- Among many exploratory figures, some look extreme by chance. A p-value is adjusted only for the other tests in its own section.

== Monitoring and stop rules, as the site declares them
#facts(
  declared("monitoring"), declared("stop_rules"),
  ("Review date", if signature.review_date == none { absent[Not set.] } else { signature.review_date }),
)

== Where to find evidence for a standard
#let pages(..parts) = context parts.pos().map(part => locate(part).page()).sorted().dedup().map(str).join(", ")
#block(sticky: true)[
  This is an index, not a finding of compliance. The hospital decides what applies, and checks the
  current wording. A row marked \* rests at least partly on a summary of its source.
]
#sheet(
  (182pt, 1fr, 58pt), ([Source], [Asks for], [Pages]), lefts: 2, inset: 3pt,
  [CHAI Applied Model Card], [Uses and warnings; usefulness, fairness and safety], pages(<model>, <accuracy>, <groups>, <safety>),
  [Joint Commission and CHAI guidance\*], [Local validation, bias assessment, monitoring], pages(<accuracy>, <groups>, <limits>),
  [ACR-SIIM practice parameter\*], [Inventory, local acceptance testing, stop rules], pages(<criteria>, <model>, <accuracy>, <limits>),
  [FDA Good Machine Learning Practice 3, 4, 5, 8], [Representative, independent data; a sound reference], pages(<cohort>, <accuracy>),
  [FDA guidance on change control plans\*], [The impact of a change], pages(<runtime>),
  [FDA guidance on diagnostic statistics\*], [2×2 tables, intervals, equivocal results kept], pages(<accuracy>),
  [45 CFR 92.210\*], [The risk of discrimination by a decision support tool], pages(<groups>),
  [EU AI Act, Article 26\*], [Use as instructed, representative input, monitoring], pages(<model>, <cohort>, <limits>),
  [NIST AI RMF, MEASURE 2], [Validity, safety, security, privacy, fairness], pages(<accuracy>, <groups>, <safety>, <judge>),
  [21 CFR 11.10(e), 11.50, 11.70\*], [An audit trail; the signer's name, time and meaning], pages(<signatures>),
  [STARD, CLAIM, TRIPOD-LLM], [Prespecification, sample size, flow, reference standard], pages(<plan>, <cohort>, <judge>),
)

= Signature, settings and prompts <signatures>

#facts(
  ("Meaning", text(weight: "bold", fill: decision-tone, sentence(signature.meaning))),
  ("Signed by", [#signature.signer, at #signature.time.replace("T", " ").replace("Z", " UTC") by that machine's clock#if signature.at("clock_warning", default: none) != none [. *A clock was wrong.* #signature.clock_warning]]),
  ("Reason", if reason != none { reason } else if needs-a-reason(signature.meaning, report.verdict) { strong[None was given, though the run did not pass.] }),
  ("Conditions", if signature.conditions != () { enum(..signature.conditions) }),
  ("Review date", signature.review_date),
  ("Certificate", if signature.certificate.subject == signature.certificate.issuer [Self-signed] else [#signature.certificate.subject, from #signature.certificate.issuer]),
  ("Key fingerprint", mono(signature.fingerprint)),
  ([Audit log, at entry #grouped(signature.audit_log.length)], mono(signature.audit_log.head)),
)

== How to verify this report
A printed copy proves nothing, and nor does the fingerprint above. Get the fingerprint from the signer by
another route, and check the report's folder on any computer. That also lists every countersigner.
#let command(words) = block(width: 100%, fill: wash, inset: 6pt, above: 6pt, below: 8pt, breakable: false, mono(words))
#command("overread verify FOLDER --fingerprint FINGERPRINT")
#block(sticky: true)[Without overread, in that folder; the first line must print the fingerprint:]
#command("openssl pkey -pubin -in pub.pem -outform DER | sha256sum
openssl dgst -sha256 -verify pub.pem -signature SHA256SUMS.sig SHA256SUMS && sha256sum -c SHA256SUMS
pdfsig -no-ocsp report.pdf")

== Settings and versions
#let listed(table) = if table != (:) { table.pairs().map(((name, value)) => [#name #value]).join(", ") }
#let network = {
  let held = report.environment
  [Level: #held.seal. ]
  (
    namespace: [The kernel gave the program no network. ],
    seccomp: [The kernel refused the program every network socket. ],
    python: [The program refused the network to its Python code. Native code was not stopped. ],
    "none": [The program did not block its own network access. ],
  ).at(held.seal)
  if "seal_note" in held [#held.seal_note ]
  if "on_this_machine" in model [Connections were allowed to the model's server. ]
  if "on_this_machine" in report.judge [Connections were allowed to the judge's server. ]
  if "opened" in held [
    The run left this machine, for a Ray cluster, over TLS.
    #if held.at("relays", default: none) == "fenced" [Its relays could connect only to the cluster's machines.] else [Its relays could connect anywhere.]
  ]
}
#facts(
  ("Decoding", if was-asked [Greedy. Up to #plan.closed_tokens tokens for a closed question, and #plan.open_tokens for an open one.]),
  ("Intervals", if report.method.superseded [
    By an earlier method, since corrected: Wilson's interval for a share in which each patient counts once, and for most others
    #grouped(report.method.draws) resamples of whole patients. Seed~#plan.seed.
  ] else [
    A rate has Wilson's interval, at an effective sample size that allows for repeat patients, widened to Clopper and Pearson's where
    few cases differ from the rest. A paired difference combines the intervals of the shares gained and lost. A figure made from
    both labels allows for the uncertainty in each. Seed~#plan.seed.
  ]),
  ("Missing replies", if not report.method.superseded [
    A reply that failed, was cut off before its answer, or is unclear and ungraded, counts as missing. With over #stated(report.method.most_missing, "rate") missing within
    a label (#missing-mark), a figure cannot pass. If the audit caused that, it cannot fail either.
  ]),
  ("Sample sizes, in images", listed(plan.samples)),
  ("Software", [overread #report.environment.overread, Python #report.environment.python, #report.environment.machine]),
  ("Runtime libraries", listed(model.at("versions", default: (:)))),
  ("Network seal", network),
  ("Judge", [#report.judge.name#for each in report.judge.at("models", default: (:)).values() [, #each.at("name", default: "")]#if report.judge.at("vocabulary", default: none) != none [, with this site's vocabulary (#report.judge.vocabulary.entries #if report.judge.vocabulary.entries == 1 [entry] else [entries])] \ #mono(report.judge.identity)]),
)

#if report.profile != none { include "profile.typ" }
#if report.attacks != none { include "attacks.typ" }

== Prompts
#if was-asked { include "prompts.typ" } else [
  None was put to the model: its answers were read from reports that it had already drafted.
]
