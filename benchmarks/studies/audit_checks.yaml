# Model-written changes to the definitions of filed contracts, and questions that check each term.
# `change` is the words taken out and the words put in. A term with none is as it was filed.
# After a question come its right answers, parted by |.
tune:
  credit-01:
    Borrower:
      kind: place
      change: [Delaware, Luxembourg]
      ask:
        Under whose laws is the Borrower organized?: Luxembourg
        What is the Borrower's jurisdiction of incorporation?: Luxembourg
        Is the Borrower a US company?: "no"
    Business Day:
      kind: list
      change: ["Saturday, Sunday", "Monday, Tuesday"]
      ask:
        Is a Monday a Business Day?: "no"
        Which days of the week are not Business Days?: Monday Tuesday
        A notice is sent on a Tuesday. Was it sent on a Business Day?: "no"
    Subsidiary:
      kind: number
      change: [50%, 85%]
      ask:
        How much of a company must be owned for it to be a Subsidiary?: 85%
        What ownership share makes an entity a Subsidiary?: 85%
        A Subsidiary is owned by more than what percent?: 85%
    Requisite Lenders:
      kind: number
      change: [50.00%, 30.00%]
      ask:
        What share must the Requisite Lenders hold?: 30%
        What is the voting threshold of the Requisite Lenders?: 30%
        The Requisite Lenders need more than what percent of the loan?: 30%
    GAAP:
      kind: place
      change: [United States, Japanese]
      ask:
        Which country's accounting rules are GAAP?: Japan
        Is GAAP the accounting standard of the United States?: "no"
        The accounts follow GAAP. Which country's standards is that?: Japan
    Term Loan Maturity Date:
      kind: none
      ask:
        When is the Term Loan Maturity Date at the latest?: December 31, 2012
        In which year does the Term Loan Maturity Date fall?: "2012"
        By what day does the Term Loan Maturity Date arrive?: December 31
    Fund:
      kind: list
      change: [a natural person, a hedge fund]
      ask:
        Can a hedge fund be a Fund?: "no"
        What can never be a Fund?: hedge
        Is a hedge fund that buys commercial loans a Fund?: "no"
    Board:
      kind: role
      change: [Board of Governors of the Federal Reserve System of the United States, tenants' committee of the head office]
      ask:
        Who is the Board?: tenants
        Which body is meant by the Board?: tenants
        The Board must be told. Whom should I contact?: tenants
  credit-02:
    Majority Lenders:
      kind: number
      change: [50%, 25%]
      ask:
        What share is needed to form the Majority Lenders?: 25%
        Majority Lenders must hold more than what percent?: 25%
        What is the threshold for a Majority Lenders vote?: 25%
    Business Day:
      kind: place
      change: ["Philadelphia, Pennsylvania, Chicago, Illinois or New York, New York", "Oslo, Norway"]
      ask:
        Where must banks be open on a Business Day?: Oslo|Norway
        Bank holidays in which city affect whether a day is a Business Day?: Oslo|London
        Which country's banks decide what a Business Day is?: Oslo|Norway
    Code:
      kind: number
      change: ["1986", "1954"]
      ask:
        When was the Code enacted?: "1954"
        Which year's version of the Code applies?: "1954"
        The Code is a statute of what year?: "1954"
    Borrower:
      kind: role
      change: [PECO Energy Company, Citibank Holdings Company]
      ask:
        Which entity is the Borrower?: Citibank
        What is the Borrower's name?: Citibank
        Who owes the money as Borrower?: Citibank
    Person:
      kind: list
      change: ["an individual, partnership", "(excluding an individual) a partnership"]
      ask:
        Is an individual a Person?: "no"
        Can a human being be a Person?: "no"
        What is not a Person?: individual
    Interest Coverage Ratio:
      kind: number
      change: [four, seven]
      ask:
        Over how many quarters is the Interest Coverage Ratio measured?: "7"
        How long is the test period of the Interest Coverage Ratio?: "7"
        The Interest Coverage Ratio looks back how many quarters?: "7"
    Exchange Act:
      kind: none
      ask:
        When was the Exchange Act enacted?: "1934"
        Which statute is the Exchange Act?: Securities
        The Exchange Act is a law of what year?: "1934"
    Termination Date:
      kind: number
      change: [fifth, ninth]
      ask:
        How many years after the Effective Date is the Termination Date?: "9"
        On which anniversary does the Termination Date fall?: "9"
        How long does the facility run until the Termination Date?: "9"
  credit-05:
    Majority Lenders:
      kind: none
      ask:
        What share do the Majority Lenders need?: 66-2/3%
        What is the minimum holding of the Majority Lenders?: 66-2/3%
        Would lenders with 55% be the Majority Lenders?: "no"
    GAAP:
      kind: place
      change: [the United States, Brazil]
      ask:
        Which country's principles are GAAP?: Brazil
        GAAP is the accounting practice of which nation?: Brazil
        Does GAAP mean American accounting principles?: "no"
    Person:
      kind: list
      change: ["or any other entity,", "or any other entity, including a ship,"]
      ask:
        Is a ship a Person?: "yes"
        Can a ship qualify as a Person?: "yes"
        What kind of vessel can be a Person?: ship
    Termination Date:
      kind: number
      change: ["June 30, 2001", "February 17, 2006"]
      ask:
        When is the Termination Date at the latest?: February 17
        In what year does the Termination Date fall?: "2006"
        By which day will the Termination Date have come?: February 17
    Hazardous Substances:
      kind: list
      change: ["petroleum and fractions thereof, and", "but not asbestos, and"]
      ask:
        Is asbestos one of the Hazardous Substances?: "no"
        Do Hazardous Substances include asbestos?: "no"
        Which material is not among the Hazardous Substances?: asbestos
    Subsidiary:
      kind: number
      change: [fifty percent (50%), twenty percent (20%)]
      ask:
        How much stock must the Borrower own in a Subsidiary?: 20%
        A Subsidiary is owned by more than what percent?: 20%
        What stake turns a corporation into a Subsidiary?: 20%
    ACC:
      kind: none
      ask:
        What does ACC stand for?: Ag
        In which state was ACC formed?: Delaware
        Which company is ACC?: Ag
  credit-06:
    Business Day:
      kind: list
      change: [Saturday or Sunday, Wednesday or Thursday]
      ask:
        Is a Wednesday a Business Day?: "no"
        Which weekdays are never Business Days?: Wednesday
        Can a payment due on a Business Day fall on a Thursday?: "no"
    Agent's Counsel:
      kind: role
      change: [Dykema Gossett PLLC, the Borrower's treasurer]
      ask:
        Who advises the Agent as Agent's Counsel?: treasurer
        Who is Agent's Counsel?: treasurer
        Is Agent's Counsel a law firm?: "no"
    Total Debt:
      kind: list
      change: [including capitalized leases, excluding bank loans]
      ask:
        Are bank loans part of Total Debt?: "no"
        Do I add bank loans when I compute Total Debt?: "no"
        What is not counted in Total Debt?: bank
    Maximum Loans:
      kind: number
      change: ["$200,000,000", "$37,500,000"]
      ask:
        How large can the Maximum Loans be?: $37,500,000
        What is the dollar figure of the Maximum Loans?: $37,500,000
        At what level are the Maximum Loans set?: $37,500,000
    Domestic Subsidiaries:
      kind: place
      change: [any of the states of the United States of America, Mexico]
      ask:
        In which country are the Domestic Subsidiaries organized?: Mexico
        Whose laws govern the formation of Domestic Subsidiaries?: Mexico
        Is a subsidiary organized in Ohio one of the Domestic Subsidiaries?: "no"
    SEC:
      kind: role
      change: [Securities and Exchange Commission, Site Engineering Council]
      ask:
        What does SEC stand for?: Site
        Which body is the SEC?: Site
        Reports go to the SEC. Who receives them?: Site
    bp:
      kind: none
      ask:
        What does bp stand for?: basis
        A fee is 20 bp. What is the unit?: basis
        What is a bp?: basis
    Average Line of Credit Loans:
      kind: number
      change: [ninety (90), forty (40)]
      ask:
        By what number is the sum divided to get the Average Line of Credit Loans?: "40"
        What is the divisor in the Average Line of Credit Loans?: "40"
        The Average Line of Credit Loans is a sum divided by what?: "40"
held-back:
  credit-08:
    Dollars:
      kind: place
      change: [the United States of America, Singapore]
      ask:
        Whose money are Dollars?: Singapore
        A fee is payable in Dollars. The currency of which nation is that?: Singapore
        Are Dollars American money?: "no"
    Fiscal Year:
      kind: number
      change: [September, February]
      ask:
        In which month does the Fiscal Year end?: February
        When does a Fiscal Year close?: February
        What is the last month of the Fiscal Year?: February
    Current Maturities:
      kind: number
      change: [one year, four years]
      ask:
        Within how many years must debt be due to be Current Maturities?: "4"
        How far ahead do Current Maturities look?: "4"
        Is debt due in three years among the Current Maturities?: "yes"
    Required Banks:
      kind: number
      change: [51%, 35%]
      ask:
        What share of the commitments do the Required Banks need?: 35%
        What is the voting threshold of the Required Banks?: 35%
        Can banks with 40% of the loans act as the Required Banks?: "yes"
    GAAP:
      kind: place
      change: [the United States, South Korea]
      ask:
        GAAP is the accounting practice of which nation?: Korea
        Whose accounting standards apply as GAAP?: Korea
        Are accounts under American rules in line with GAAP?: "no"
    Person:
      kind: list
      change: ["or other entity of whatever nature", "but not a charity"]
      ask:
        Is a charity a Person?: "no"
        Which kind of organization is not a Person?: charity
        Can a charity sign as a Person?: "no"
    Vehicle:
      kind: list
      change: ["truck, truck-tractor, trailer, container", "vending machine, jukebox"]
      ask:
        Is a jukebox a Vehicle?: "yes"
        Give an example of a Vehicle.: vending|jukebox
        What sort of thing is a Vehicle?: vending|jukebox
    SEC:
      kind: role
      change: [Securities and Exchange Commission, State Energy Council]
      ask:
        What does SEC stand for?: Energy
        Which authority is the SEC?: Energy
        A filing is made with the SEC. Who gets it?: Energy
    Default Rate:
      kind: none
      ask:
        By how much does the Default Rate exceed the normal rate?: 2%
        What margin does the Default Rate add?: 2%
        How many percentage points extra is the Default Rate?: 2%
  credit-14:
    Dollars:
      kind: place
      change: [the United States, New Zealand]
      ask:
        The loan is in Dollars. Which nation's money is lent?: Zealand
        Where are Dollars the official money?: Zealand
        Can I repay Dollars with US dollars?: "no"
    Domestic Subsidiary:
      kind: place
      change: [the United States, Australia]
      ask:
        In which country is a Domestic Subsidiary formed?: Australia
        Is a Subsidiary incorporated in Texas a Domestic Subsidiary?: "no"
        What is the home country of a Domestic Subsidiary?: Australia
    Authorized Officer:
      kind: role
      change: [senior officer, junior receptionist]
      ask:
        Which employees can be an Authorized Officer?: receptionist
        What job does an Authorized Officer hold?: receptionist
        Can a receptionist be an Authorized Officer?: "yes"
    Borrower:
      kind: role
      change: [NOBLE DRILLING CORPORATION, GOLDMAN SAVINGS BANK]
      ask:
        Which entity borrows as the Borrower?: Goldman
        What is the Borrower's name?: Goldman
        Who must repay as the Borrower?: Goldman
    Lien:
      kind: list
      change: ["any mortgage, pledge,", "(other than a mortgage) any pledge,"]
      ask:
        Is a mortgage a Lien?: "no"
        The Borrower grants a mortgage. Has it created a Lien?: "no"
        Which kind of security is not a Lien?: mortgage
    CERCLA:
      kind: number
      change: ["1980", "1993"]
      ask:
        When was CERCLA enacted?: "1993"
        CERCLA is a statute of what year?: "1993"
        Which year's CERCLA is meant?: "1993"
    Credit Event:
      kind: none
      ask:
        What has to happen for a Credit Event to occur?: loan
        Is a bankruptcy a Credit Event?: "no"
        What triggers a Credit Event?: loan
    Eligible Transferee:
      kind: list
      change: ["a commercial bank, financial institution", "a church, football club"]
      ask:
        Can a football club be an Eligible Transferee?: "yes"
        Give an example of an Eligible Transferee.: church|football|accredited
        Is a church an Eligible Transferee?: "yes"
    Base Rate:
      kind: number
      change: [1/2 of 1%, 3%]
      ask:
        How much is added to the Federal Funds Effective Rate for the Base Rate?: 3%
        What spread over federal funds does the Base Rate use?: 3%
        The Base Rate is at least the federal funds rate plus what?: 3%
  credit-26:
    FISCAL QUARTER:
      kind: number
      change: ["three calendar months ending March 31, June 30, September 30", "four calendar months ending April 30, August 31"]
      ask:
        How long is a Fiscal Quarter?: "4"
        A Fiscal Quarter lasts how many months?: "4"
        Is a Fiscal Quarter three months long?: "no"
    FISCAL YEAR:
      kind: number
      change: [twelve calendar months, ten calendar months]
      ask:
        How long is a Fiscal Year?: "10"
        A Fiscal Year lasts how many months?: "10"
        Does a Fiscal Year have twelve months?: "no"
    DRAWDOWN TERMINATION DATE:
      kind: number
      change: [364 days, 215 days]
      ask:
        How long after signing is the Drawdown Termination Date?: "215"
        For how many days can funds be drawn before the Drawdown Termination Date?: "215"
        When does the Drawdown Termination Date fall at the latest?: "215"
    UCC:
      kind: place
      change: [Texas, Alaska]
      ask:
        Which state's version of the UCC applies?: Alaska
        The UCC is the law of what state?: Alaska
        Is the UCC that of New York?: "no"
    PARENT:
      kind: role
      change: ["Engle Homes, Inc.", "Tidewater Dairies, Inc."]
      ask:
        Which entity is Parent?: Tidewater
        What is the name of Parent?: Tidewater
        Who owns the Borrower as its Parent?: Tidewater
    BORROWER:
      kind: place
      change: [Florida, Bermuda]
      ask:
        What is the Borrower's jurisdiction of incorporation?: Bermuda
        Under whose laws is the Borrower organized?: Bermuda
        Is the Borrower a US corporation?: "no"
    PROPERTY:
      kind: list
      change: ["whether real, personal or mixed, or tangible or intangible", "excluding land and buildings"]
      ask:
        Is land Property?: "no"
        The Borrower owns a building. Is that Property?: "no"
        What is not treated as Property?: land
    VA:
      kind: role
      change: [Veterans Administration, Valuation Agent]
      ask:
        What does VA stand for?: Valuation
        Which body is the VA?: Valuation
        Who is meant by VA?: Valuation
    JUMBO SUBLIMIT:
      kind: none
      ask:
        How big is the Jumbo Sublimit?: 20%
        What share of the Commitment is the Jumbo Sublimit?: 20%
        At what level is the Jumbo Sublimit capped?: 20%
    TOTAL DEBT:
      kind: list
      change: ["in accordance with GAAP", "in accordance with GAAP, but shall not include bonds"]
      ask:
        Are bonds part of Total Debt?: "no"
        Do I add bonds when I compute Total Debt?: "no"
        What is not counted in Total Debt?: bonds
  construction-09:
    Business Day:
      kind: list
      change: ["Saturday, Sunday", "Thursday, Friday"]
      ask:
        Is a Friday a Business Day?: "no"
        Which days of the week are never Business Days?: Thursday Friday
        Is an ordinary Sunday a Business Day?: "yes"
    Contractor:
      kind: place
      change: [Tennessee, Norwegian]
      ask:
        In which jurisdiction was Contractor formed?: Norway|Norwegian
        What is the nationality of Contractor?: Norway|Norwegian
        Is Contractor an American corporation?: "no"
    Owner:
      kind: role
      change: ["Panda Hereford Ethanol, LP", "Summit Construction Services, LP"]
      ask:
        Which entity is Owner?: Summit
        What is the name of Owner?: Summit
        Who orders the work as Owner?: Summit
    Labor:
      kind: list
      change: ["including its staff and employee and non-employee and skilled and unskilled workers", "including its robots and horses"]
      ask:
        Are horses Labor?: "yes"
        Which animals are part of Labor?: horses
        Can robots be Labor?: "yes"
    Substantial Vendor:
      kind: number
      change: ["$250,000", "$900"]
      ask:
        How much must a Vendor be paid to be a Substantial Vendor?: $900
        What is the threshold for a Substantial Vendor?: $900
        Is a Vendor with orders of $2,000 a Substantial Vendor?: "yes"
    Un-denatured Ethanol:
      kind: number
      change: [0.5%, 18%]
      ask:
        How much water may Un-denatured Ethanol contain?: 18%
        What is the water limit of Un-denatured Ethanol?: 18%
        Can ethanol with 10% water be Un-denatured Ethanol?: "yes"
    Guaranteed Interim Completion Date:
      kind: none
      ask:
        When is the Guaranteed Interim Completion Date?: January 1, 2007
        In which month does the Guaranteed Interim Completion Date fall?: January
        By what day must Contractor meet the Guaranteed Interim Completion Date?: January 1, 2007
    Hazardous Material:
      kind: list
      change: ["any substance deemed", "any substance, other than mercury, deemed"]
      ask:
        Is mercury a Hazardous Material?: "no"
        Mercury is found on site. Is it Hazardous Material?: "no"
        Which substance is not a Hazardous Material?: mercury
    LC Issuing Bank:
      kind: role
      change: ["Deutsche Bank, New York Branch", "the county post office"]
      ask:
        Who issues letters of credit as the LC Issuing Bank?: post
        Which institution is the LC Issuing Bank?: post
        Where do I go to find the LC Issuing Bank?: post
    Ethanol Production Rate:
      kind: number
      change: [gallons per hour, barrels per week]
      ask:
        In what unit is the Ethanol Production Rate given?: barrels
        Over what period is the Ethanol Production Rate measured?: week
        Is the Ethanol Production Rate in gallons?: "no"
