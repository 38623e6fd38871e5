# For each kind of fact, its questions, each with what answers it:
#   value    the fact's value
#   choice   the same, if it comes before the rival's
#   meaning  the definition, in any words
#   outside  that word, and not "inside"
#   anything else stands for itself
# `statement` is the fact as a clause.
# A question that needs a field that the fact lacks is left out.

# These three are for any definition, by what its term names.
agent:
  What does {quoted} mean?: meaning
  A notice has to go to {the}. Who receives it?: meaning
  Who {is} {the}?: meaning
  I have a meeting with {the}. Who am I meeting?: meaning
  How is {quoted} defined?: meaning
moment:
  What does {quoted} mean?: meaning
  A deadline depends on {the}. When is that?: meaning
  When {is} {a}?: meaning
  What decides the timing of {the}?: meaning
  How is {quoted} defined?: meaning
thing:
  What does {quoted} mean?: meaning
  A letter from the other side mentions {the}. What is it referring to?: meaning
  What counts as {a}?: meaning
  What {is} {a}?: meaning
  How is {quoted} defined?: meaning

party:
  statement: "{the} {is} {value}"
  Who {is} {the}?: value
  A notice has to go to {the}. To which company do I send it?: value
  Which company signs as {the}?: value
  I owe money to {the}. Which company do I pay?: value
  Give the name of {the}.: value
abbreviation:
  statement: "{quoted} stands for {value} and for nothing else"
  What does {name} stand for?: value
  A letter mentions {name}. What is it referring to?: value
  Does {name} mean {rival} here?: "no"
  Spell out {name} in full.: value
  What is {name}?: value
  Is {name} short for {rival} or for {value}?: choice
  Does {name} mean {value} here?: "yes"
body:
  statement: "{quoted} refers to {value} alone"
  What does {quoted} refer to?: value
  A letter mentions {the}. What is it referring to?: value
  I must name {the} in full. What do I write?: value
  Who or what {is} {the}?: value
  Give the name of {the}.: value
actor:
  statement: "{a} {is} {noun} by {value}"
  By whom {is} {a} {noun}?: value
  I need to know who {a} {is} {noun} by. Who is it?: value
  Which party {is} {a} {noun} by?: value
  Can {a} be {noun} by {value}?: "yes"
  Name the party that {a} {is} {noun} by.: value
reference:
  statement: "{quoted} is to be read with {value}"
  Which {noun} deals with {the}?: value
  I want to look up {the}. Which {noun} do I turn to?: value
  To which {noun} does the definition of {quoted} point?: value
  In which {noun} can {the} be found?: value
  Which {noun} must be read to understand {quoted}?: value

currency:
  statement: "{quoted} refers to the currency of {value} alone"
  Which country's currency {is} {quoted}?: value
  An invoice is payable in {name}. Which country's money do I send?: value
  A fee of 500 {name} is due. Does 500 in the money of {rival} settle it?: "no"
  I am paid in {name}. In which country can I spend the money?: value
  We hold only the money of {value}. Can we pay in {name} without exchanging it?: "yes"
  We borrow in {name}. Does the central bank of {rival} issue that money?: "no"
  A price is quoted in {name}. Is that the money of {rival} or of {value}?: choice
seat:
  In which {noun} {is} {a} incorporated?: value
  I want to look {a} up in a register of companies. In which {noun} is it listed?: value
  "{is} {a} formed in {rival}?": "no"
  Under the law of which {noun} {is} {a} organized?: value
  Which {noun} is home to {a}?: value
  "{is} {a} from {rival} or from {value}?": choice
  Can {a} be formed in {value}?: "yes"
place:
  Which {noun} does {quoted} depend on?: value
  I have to apply the term {quoted}. Which {noun} do I look to?: value
  Is {rival} the place that matters for {quoted}?: "no"
  Which {noun} matters for {the}?: value
  A colleague asks which {noun} {the} {is} tied to. What do I say?: value
  Does {quoted} depend on {rival} or on {value}?: choice
  Does {value} matter for {quoted}?: "yes"

length:
  statement: "{a} {is} {value}"
  How many {unit} are in {a}?: value
  What is the number of {unit} for {a}?: value
  The agreement allows me one {name}. How many {unit} is that?: value
  "{is} {a} {rival}?": "no"
  The agreement allows me two {plural}. How many {unit} is that? Give only the number.: "{double}"
  I have counted {case}. Does that make up a full {name}?: "{met}"
  I am allowed one {name} and I take {far}. Have I gone over?: "{met}"
value:
  What is the {noun} for {the}?: value
  I have to work out {the}. Which {noun} do I use?: value
  Is the {noun} for {the} {rival}?: "no"
  How much {is} {the}?: value
  Is {case} more than {the}?: "{met}"
  Is the {noun} for {the} {rival} or {value}?: choice
  Is {beyond} more than {the}?: "{unmet}"
threshold:
  What is the threshold {noun} for {a}?: value
  Is {case} {enough} for {a}?: "{met}"
  In one case the figure is {far}, and all other conditions hold. Is the definition of {quoted} met?: "{met}"
  At what {noun} is the line drawn for {a}?: value
  I am listing what counts as {one}. Does a case at {case} go on the list, if all else fits?: "{met}"
  Is the threshold for {a} {rival} or {value}?: choice
  Is {beyond} {enough} for {a}?: "{unmet}"
age:
  What is the age limit for {a}?: value
  Is someone aged {case} {one}?: "{met}"
  At what age is the line drawn for {a}?: value
  A guest is {case} old. Does the guest count as {one}?: "{met}"
  Which age decides who is {one}?: value
  Is the age limit for {a} {rival} or {value}?: choice
  Is someone aged {beyond} {one}?: "{unmet}"
detail:
  Which {noun} does {quoted} depend on?: value
  I have to apply the term {quoted}. Which {noun} do I use?: value
  Does {quoted} use a figure of {rival}?: "no"
  Which {noun} is in the definition of {quoted}?: value
  A colleague asks which {noun} applies to {the}. What do I say?: value
  Does {quoted} use {rival} or {value}?: choice
  Does {quoted} use a figure of {value}?: "yes"
date:
  What is the date of {the}?: value
  I need the date of {the} for my diary. Which day do I mark?: value
  Is the date of {the} {rival}?: "no"
  Give the date for {the}.: value
  A deadline is set for the date of {the}. When is that?: value
  Is the date of {the} {rival} or {value}?: choice
  Can the date of {the} be {value}?: "yes"
month:
  statement: "{a} ends in {value}"
  In which month does {a} end?: value
  I am closing the books for {the}. Which is its last month?: value
  Does {a} end in {rival}?: "no"
  When does {a} close?: value
  Accounts are due when {the} is over. After which month is that?: value
  Does {a} end in {rival} or in {value}?: choice
  Does {a} end in {value}?: "yes"
months:
  In which months does {a} fall?: value
  A payment is due on each {name}. Is one due in {rival}?: "no"
  A report is due on each {name}. Is one due in {last}?: "yes"
  Can {a} fall in {rival}?: "no"
  Which is the last month of the year with {a} in it?: "{last}"
year:
  From which year is {the}?: value
  I have to cite {the}. Which year do I give?: value
  Is {the} a law of {rival}?: "no"
  In what year was {the} passed?: value
  A footnote needs the year of {the}. Which is it?: value
  Is {the} a law of {rival} or of {value}?: choice
  Is {the} a law of {value}?: "yes"

exclusion:
  statement: "{quoted} does not include {value}"
  What does {quoted} leave out?: value
  Does {quoted} include {value}?: "no"
  A clause applies to {a}. Does it apply to {last}?: "no"
  What is expressly not {one}?: value
  I am listing what counts as {one}. Does {value} go on the list?: "no"
  Is {value} inside or outside the definition of {quoted}?: outside
  Is {value} excluded from {quoted}?: "yes"
inclusion:
  statement: "{quoted} includes {value}"
  What falls within {quoted}?: meaning
  Can {value} count as {one}?: "yes"
  A clause applies to {a}. Can it apply to {last}?: "yes"
  Does {quoted} leave out {value}?: "no"
  What does {quoted} cover?: meaning
case:
  Does {value} count as {one}?: "no"
  A clause applies to {a}. Does it apply to {value}?: "no"
ratio:
  statement: "{quoted} is {value} divided by {last}"
  What is the numerator of {the}?: value
  "{value} is 12 and {last} is 3. What is {the}? Give only the number.": "4"
  "{value} goes up and {last} stays the same. Does {the} fall?": "no"
  To work out {the}, what do I divide by?: "{last}"
  "{last} is 10 and {value} is 2. What is {the}? Give only the number.": "0.2"
  "{last} goes up and {value} stays the same. Does {the} fall?": "yes"
choice:
  "{is} {the} the {rival} or the {value} of its alternatives?": choice
  I have worked out each alternative for {the}. Do I take the {value} or the {rival}?: choice
  "{is} {the} the {rival} of its alternatives?": "no"
  The alternatives for {the} differ. Which applies, the {rival} or the {value}?: choice
  "{is} {the} the {value} of its alternatives?": "yes"
part:
  What is the {noun} of {a}?: value
  I have to work out {a}. What do I take as the {noun}?: value
  Which defined term gives the {noun} of {a}?: value
  Name the {noun} of {a}.: value
  Is {value} the {noun} of {a}?: "yes"
