// A countersignature, as it shows in its box on page 1.
#import "style.typ": *
#let signature = json(bytes(sys.inputs.content))
#let boxes = json(bytes(sys.inputs.boxes))

#set page(width: boxes.width * 1pt, height: boxes.height * 1pt, margin: 0pt, fill: white)
#show: base
#set text(size: 7.6pt)
#set par(leading: 0.4em)
#let stated(conditions) = [
  #text(size: 9pt, weight: "bold", fill: accent, sentence(signature.meaning)) \
  #clipped(signature.signer, 40), #moment(signature.time)#if signature.at("clock_warning", default: none) != none [, *by a clock in doubt*] \
  #if signature.review_date != none [Review by #signature.review_date.] #conditions
]
#let why = if signature.reason != none [Reason: #signature.reason] else if needs-a-reason(signature.meaning, signature.verdict) [
  *Not a pass, and no reason was given.*
]
#pad(0.4pt, block(width: 100%, height: 100%, inset: 4.5pt, stroke: 0.8pt + accent, layout(size => {
  let whole = stated[#why #if signature.conditions != () [Conditions: #signature.conditions.join("; ")]]
  let has = (if signature.reason != none [a reason], if signature.conditions != () [conditions]).filter(each => each != none)
  if measure(whole, width: size.width).height <= size.height { whole } else {
    stated[#if signature.reason == none { why } #if has != () [*It has #has.join(" and ")*: see “overread verify”.]]
  }
})))
