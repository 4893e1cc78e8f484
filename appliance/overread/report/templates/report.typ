// The report. It is made from report.json alone, which it also carries as an attachment.
#import "charts.typ": *

#let passed-for = if report.verdict != "pass" [] else if report.overview.use.passed_for == "" [, for no use] else [, for #clipped(report.overview.use.passed_for, 40)]
#set document(title: "Audit of " + one-line(model.name) + ", run " + report.run, author: signature.signer)
#set page(
  paper: "a4", margin: (x: 51pt, top: 58pt, bottom: 56pt),
  header: text(size: 8pt, fill: grey, grid(
    columns: (1fr, auto), [#clipped(model.name, 50) on #clipped(cohort.name, 30)],
    [Run #report.run · Verdict: #spaced(report.verdict)#passed-for#if not report.complete [ · INCOMPLETE]],
  )),
  footer: context text(size: 8pt, fill: grey, grid(
    columns: (1fr, auto),
    if here().page() < locate(<appendix>).page() [Main report. The appendix begins on page #locate(<appendix>).page().] else [† Under #report.method.precise_from patients. #h(5pt) ‡ Withheld to protect a small group. #h(5pt) #judged-mark Unchecked: ungraded prose or labels. #h(5pt) #missing-mark Too many replies missing.],
    [#if here().page() >= locate(<appendix>).page() [Appendix, ]#counter(page).get().first() of #counter(page).final().first()],
  )),
)
#show: base
#set list(marker: text(fill: accent)[•], spacing: 0.7em, tight: false)
#set heading(numbering: (..levels) => if levels.pos().len() == 1 { str(levels.pos().first()) })
#show heading.where(level: 1): it => block(
  above: 26pt, below: 10pt, width: 100%, inset: (bottom: 5pt), stroke: (bottom: 1pt + accent), sticky: true,
  text(size: 15pt, weight: "bold", fill: accent)[#box(width: 26pt, counter(heading).display())#it.body],
)
#show heading.where(level: 2): it => block(above: 16pt, below: 7pt, sticky: true, text(size: 11.5pt, weight: "bold", it.body))
#show heading.where(level: 3): it => block(above: 13pt, below: 5pt, sticky: true, text(size: 10pt, weight: "semibold", fill: accent, it.body))

#include "main.typ"
#pagebreak()
#block(below: 6pt, text(size: 20pt, weight: "bold")[Appendix]) <appendix>
#block(below: 14pt)[Every figure, and how it was made, for those who check the main report.]

#pdf.attach(
  "report.json", bytes(sys.inputs.attached),
  relationship: "source", mime-type: "application/json", description: "Every figure, in every slice",
)
#let example-bar(low, high, result) = forest(
  (value: (low + high) / 2, low: low, high: high, imprecise: false), (0, 1), 56pt, limits: ((min: 0.5),), tone: tones.at(result),
)
#grid(
  columns: (196pt, 1fr), gutter: 24pt,
  {
    block(below: 8pt, label-of[Contents])
    set text(size: 9.4pt)
    show outline.entry: set block(above: 5.4pt)
    set outline.entry(fill: none)
    outline(title: none, depth: 1)
  },
  {
    block(below: 8pt, label-of[How to read it])
    set text(size: 9.4pt)
    [Each figure has a 95% interval: the range that these patients' results leave plausible. A line marks a limit, and values on its shaded side break it.]
    grid(
      columns: (auto, 64pt, 1fr), gutter: 6pt, align: horizon,
      example-bar(0.6, 0.9, "pass"), badge("pass", size: 6.2pt), [All of it meets the limit.],
      example-bar(0.36, 0.8, "inconclusive"), badge("inconclusive", size: 6.2pt), [It spans the limit, or is in doubt.],
      example-bar(0.1, 0.38, "fail"), badge("fail", size: 6.2pt), [None of it meets the limit.],
    )
    [
      A group of under #report.method.smallest_group patients is not shown. Figures that would give it away are rounded, and
      lose their counts. A hollow dot rests on under #report.method.precise_from patients.
    ]
  },
)

#include "scope.typ"
#include "evidence.typ"
#include "assurance.typ"
