// A countersignature, as it shows in its box on page 1.
#import "style.typ": *
#let signature = json(bytes(sys.inputs.content))
#let boxes = json(bytes(sys.inputs.boxes))

#set page(width: boxes.width * 1pt, height: boxes.height * 1pt, margin: 0pt, fill: white)
#show: base
#set text(size: 7.6pt)
#set par(leading: 0.4em)
#block(width: 100%, height: 100%, inset: 0.4pt, block(
  width: 100%, height: 100%, inset: 4.5pt, stroke: 0.8pt + accent, clip: true,
  {
    text(size: 9pt, weight: "bold", fill: accent, sentence(signature.meaning))
    linebreak()
    [#clipped(signature.signer, 20), #moment(signature.time)]
    linebreak()
    if signature.review_date != none [Review by #signature.review_date. ]
    let conditions = signature.conditions.join("; ", default: "")
    if conditions.clusters().len() <= 75 { conditions } else [
      Conditions are stated in the signature, and by `overread verify`.
    ]
  },
))
