// The profile in full. Its texts come from the site or the vendor, and may run over many pages.
#import "data.typ": *

#let profile = plan.profile
#let most-lines = 200
#let verbatim(words, otherwise: [None.]) = if words == "" { absent(otherwise) } else {
  set text(size: 8.6pt)
  set par(leading: 0.42em)
  block(
    width: 100%, fill: wash, outset: 2pt,
    if words.split("\n").len() > most-lines { words.replace("\n", " ¶ ") } else { words },
  )
}
#let ours = [None, so overread's own.]
#let recipe = profile.volume
#let window(ends) = ends.map(str).join(" to ")
#let texts = (profile.values() + profile.labels.values() + recipe.values()).filter(each => type(each) == str)

== The profile <profile>
#block(sticky: true)[
  This is how the model was deployed for the audit. It was locked with the plan, and is printed as given.
  #if texts.any(each => "\u{fffd}" in each) [
    *A character that these fonts cannot draw is shown as \u{fffd}.* The attached report.json has the exact text.
  ]
  #if texts.any(each => each.split("\n").len() > most-lines) [In a text of over #most-lines lines, ¶ is a line break.]
]
#facts(
  ("Name", verbatim(profile.name, otherwise: [Not stated.])),
  ("Source", verbatim(profile.source, otherwise: [Not stated.])),
  ("Hash", mono(report.profile.hash)),
  ("System prompt", verbatim(profile.system_prompt)),
  ("Template for yes/no questions", verbatim(profile.question_template, otherwise: ours)),
  ("Template for lettered options", verbatim(profile.choice_template, otherwise: ours)),
  ("Template for open questions", verbatim(profile.open_template, otherwise: ours)),
  ("Draft prompt", verbatim(profile.draft_prompt, otherwise: ours)),
  ("Longest draft", several(profile.draft_tokens, "token")),
  ("Reasoning", if profile.reasoning == none [As the model does by default.] else if profile.reasoning == "on" [
    On. Each reply may take #several(profile.reasoning_tokens, "more token").
  ] else [Off.]),
  ("Padding", if profile.pad_to_square [To a square.] else [None.]),
  ("Cap on image size", if profile.max_pixels == none [None.] else [#grouped(profile.max_pixels) pixels]),
  ("Shown of each study, in order", if profile.show == () [Its main image alone.] else { profile.show.join(", ") }),
  ..profile.labels.pairs().map(((part, words)) => ([Label: #part], verbatim(words))),
  ..if "volume" in profile.show or recipe.instruction + recipe.label != "" or recipe.windows != () {(
    ("Slices of a volume", [At most #recipe.slices, evenly spaced#if recipe.reverse [, from the last to the first].]),
    ("Windows", if recipe.windows == () [Each volume's own.] else [
      #if recipe.windows.len() == 1 { window(recipe.windows.first()) } else {
        ("Red", "green", "blue").zip(recipe.windows).map(((colour, ends)) => colour + " " + window(ends)).join(", ")
      }
      HU. A volume in other units keeps its own window.
    ]),
    ("Before the slices", verbatim(recipe.instruction)),
    ("After each slice", verbatim(recipe.label)),
  )},
)
