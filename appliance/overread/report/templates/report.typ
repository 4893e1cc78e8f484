#import "style.typ": *
#let report = json(bytes(sys.inputs.content))
#show: base
#pdf.attach("report.json", bytes(sys.inputs.attached), relationship: "source", mime-type: "application/json", description: "The report's data")
= Audit of #report.model.name
Verdict: #spaced(report.verdict). #report.notice

#sentence(report.signature.meaning), by #report.signature.signer, #moment(report.signature.time).
