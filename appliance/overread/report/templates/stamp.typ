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
  #clipped(signature.signer, 40), #moment(signature.time) \
  #if signature.review_date != none [Review by #signature.review_date.] #conditions
]
#pad(0.4pt, block(width: 100%, height: 100%, inset: 4.5pt, stroke: 0.8pt + accent, layout(size => {
  let whole = stated(signature.conditions.join("; "))
  if measure(whole, width: size.width).height <= size.height { whole } else {
    stated[*It has conditions*, which are stated in the signature and by “overread verify”.]
  }
})))
