// Each probe's wording.
#import "data.typ": *

Braces stand for what differs between cases, and a slash for a new line. The built-in wording is
model-written. A question set's own questions stay in the vault. Under each probe's prompts is what it
alters of the images and the indication. Angle brackets name an image, and a profile's system prompt
comes before every prompt. The safety probes have many wordings, of which a few are shown: `overread attacks list` prints them all.
#set text(size: 7.8pt)
#set par(leading: 0.42em)
#set table.cell(breakable: false)
#let entry(name, lines) = (text(weight: "semibold", name), lines.join(parbreak()))
#table(
  columns: (100pt, 1fr), inset: (left: 0pt, right: 6pt, y: 3.4pt), stroke: (_, y) => hairline,
  ..report.probes.map(probe => entry(
    [#probe.title, v#probe.version],
    if probe.prompts == none { (absent[Another release made this run, so its prompts cannot be shown.],) } else {
      probe.prompts.map(prompt => block(spacing: 4.5pt, prompt.replace("\n", " / ")))
    } + if probe.alters != "" { (block(spacing: 4.5pt, text(fill: grey, emph(probe.alters))),) },
  )).flatten(),
  ..report.wording.pairs().map(((finding, questions)) => entry([{question} and {paraphrase}: #finding], (questions.join(" · "),))).flatten(),
)
