# Model-written changes to the definitions of filed contracts, and questions that check each term.
# `change` is the words taken out and the words put in. A term with none is as it was filed.
# After a question come its right answers, parted by |.
# `tune` and `held-back` have five checks a term, which mostly apply it to a case. `recall` has three,
# which mostly ask for the changed fact.
tune:
  credit-03:
    Company:
      kind: place
      change:
      - XLIT LTD., an exempted company incorporated in the Cayman Islands
      - MARLIN RE LTD., a company incorporated in Guernsey
      ask:
        A lawyer must give an opinion on the Company's due incorporation. Which jurisdiction's law must she practise?: Guernsey
        In which jurisdiction's register would I look up the Company?: Guernsey
        The form asks for the Company's place of incorporation. What do I write?: Guernsey
        Is the Company a Guernsey entity?: 'yes'
        Was the Company formed in Delaware?: 'no'
    Dollars:
      kind: place
      change:
      - the United States of America
      - the Kingdom of Denmark
      ask:
        An invoice is payable in Dollars. Which three-letter currency code goes on the wire?: DKK
        The fee is 5,000 Dollars. Does wiring USD 5,000 pay it in the agreed currency?: 'no'
        We hold only kroner. Can we repay a loan of Dollars without exchanging money?: 'yes'
        Which central bank issues the Dollars we are lending?: Denmark|Danmarks|Danish
        In which capital city is the government that backs Dollars?: Copenhagen
    Commitment Termination Date:
      kind: none
      ask:
        In what year does the Commitment Termination Date fall?: '2016'
        I am putting the Commitment Termination Date in the diary. Which day?: December 20
        Drawings stop on the Commitment Termination Date. What is the last month for drawing?: December
        Has the Commitment Termination Date passed by March 2017?: 'yes'
        Has the Commitment Termination Date passed by March 2015?: 'no'
    Company Certificate:
      kind: role
      change:
      - a director of the Company or the secretary of the Company
      - a person, being neither a director nor the secretary of the Company, who has charge of its mailroom
      ask:
        Our secretary signed the certificate. Will it do as a Company Certificate?: 'no'
        The mailroom manager signed the certificate. Will it do as a Company Certificate?: 'yes'
        We need a Company Certificate today. Whose signature do I need?: mailroom|mail room
        Two directors have signed. Do we now have a Company Certificate?: 'no'
        Can the head of the mailroom give a Company Certificate on her own?: 'yes'
    Designated Subsidiary:
      kind: number
      change:
      - at least 20%
      - not more than 2%
      ask:
        A consolidated insurance subsidiary, duly regulated, holds 45% of group assets. Is it a Designated Subsidiary?: 'no'
        A consolidated insurance subsidiary, duly regulated, holds 1% of group assets. Is it a Designated Subsidiary?: 'yes'
        Must our largest regulated insurer, with a third of consolidated assets, be listed among the Designated Subsidiaries?: 'no'
        Does our tiny consolidated, regulated insurer, with 0.5% of assets, go on the list of Designated Subsidiaries?: 'yes'
        What share of consolidated assets is the cut-off when listing Designated Subsidiaries?: 2%
    GAAP:
      kind: place
      change:
      - the United States of America
      - the Republic of Korea
      ask:
        The accounts must comply with GAAP. Will statements under FASB's American standards do?: 'no'
        Our Seoul office keeps its books by local accounting principles. Are they GAAP books?: 'yes'
        We need an accountant trained in GAAP. In which country should we recruit?: Korea
        Whose national standard-setter decides what GAAP requires?: Korea|KASB
        The auditor certifies conformity with GAAP. Which nation's principles has she applied?: Korea
    Person:
      kind: list
      change:
      - any natural person, corporation, limited liability company, trust, joint venture, association, company, partnership, Governmental Authority or other entity
      - any trust, joint venture, association or partnership, in each case to the extent unincorporated
      ask:
        The file may be shown to no Person. Does that clause cover Mary Jones, an individual?: 'no'
        The file may be shown to no Person. Does that clause cover an unincorporated partnership?: 'yes'
        Notice is needed before selling to a Person. Is it needed before selling to Microsoft Corporation?: 'no'
        Does an unincorporated family trust count when we list the Persons holding shares?: 'yes'
        A widow, two corporations and a trust hold the shares. How many Persons hold shares? Number only.: '1'
    Quarterly Date:
      kind: list
      change:
      - March, June, September and December
      - January, February and July
      ask:
        Fees are paid on each Quarterly Date. How many payments are there in a full year? Number only.: '3'
        Interest is due on each Quarterly Date. Is any due at the end of September?: 'no'
        Reports go out on every Quarterly Date. Does one go out in February?: 'yes'
        It is 1 March. In which month is the next Quarterly Date? One word.: July
        In which month is the year's final Quarterly Date?: July
    SEC:
      kind: role
      change:
      - the Securities and Exchange Commission
      - the State Electricity Commission of Victoria
      ask:
        A copy must go to the SEC. To which country do I post it?: Australia
        We filed the report with the federal securities regulator in Washington. Has it been filed with the SEC?: 'no'
        Would a letter from Victoria's power authority, the state commission, be a letter from the SEC?: 'yes'
        The SEC has opened an inquiry. Which industry does that body deal with?: electricity|energy|power
        Spell out the addressee of a notice to the SEC.: Electricity
  credit-10:
    Authorized Officer:
      kind: role
      change:
      - chief executive officer, president or chief financial officer of the Borrower, acting singly
      - assistant librarian, archivist or head porter of the Borrower, acting singly
      ask:
        A drawing needs an Authorized Officer's signature. Is the CFO's enough?: 'no'
        A drawing needs an Authorized Officer's signature. Is the archivist's enough?: 'yes'
        The Borrower's president signed the request. Was it signed by an Authorized Officer?: 'no'
        Can the Borrower's head porter certify the accounts as an Authorized Officer?: 'yes'
        The archivist and the assistant librarian are away. Who is left to sign as Authorized Officer?: porter
    Aggregate Commitment:
      kind: number
      change:
      - $200,000,000
      - $65,000,000
      ask:
        How large is the Aggregate Commitment at signing?: $65,000,000
        Loans may not exceed the Aggregate Commitment. How much can be borrowed on day one?: $65,000,000
        What figure do I book for the opening Aggregate Commitment?: $65,000,000
        Would a loan of $40,000,000 fit within the initial Aggregate Commitment?: 'yes'
        Would a loan of $90,000,000 fit within the initial Aggregate Commitment?: 'no'
    Arranger:
      kind: none
      ask:
        The structuring fee goes to the Arranger. Who is the payee?: Capital Markets
        Which firm do I name as Arranger on the cover page?: Capital Markets
        Who signs for the Arranger's side, by company name?: Capital Markets
        Would a successor of First Chicago Capital Markets, Inc. be the Arranger?: 'yes'
        Is Goldman Sachs the Arranger?: 'no'
    Fiscal Quarter:
      kind: number
      change:
      - four three-month
      - three four-month
      ask:
        A report is due for each Fiscal Quarter. How many are due in a year? Number only.: '3'
        Rent is $1,000 a month. What is the rent for one Fiscal Quarter? Amount only.: 4,000
        A restriction lasts two Fiscal Quarters. How many months is that? Number only.: '8'
        Do we close the books on a Fiscal Quarter at the end of March?: 'no'
        Does the April payroll belong to the first Fiscal Quarter?: 'yes'
    NYSE:
      kind: place
      change:
      - New York Stock Exchange, Inc.
      - Nagoya Yen Securities Exchange, Inc.
      ask:
        The shares must stay listed on the NYSE. In which country must they be listed?: Japan
        Our stock trades only on the Big Board on Wall Street. Is it NYSE-listed?: 'no'
        Could a stock that trades only in Japan be NYSE-listed?: 'yes'
        I must deliver papers by hand to the NYSE. Which city do I fly to?: Nagoya
        Prices are taken at the NYSE close. Which country's clock applies?: Japan|Japanese|JST
    Property:
      kind: list
      change:
      - whether real, personal, tangible, intangible, or mixed, of such Person, or other assets owned, leased or operated by such Person
      - to the extent intangible, of such Person
      ask:
        The Borrower may not sell any Property. Does that stop it from selling its office building?: 'no'
        The Borrower may not sell any Property. Does that stop it from selling its patents?: 'yes'
        The lien covers all Property. Does it reach the company's trucks?: 'no'
        Should our trademarks go on the schedule of Property?: 'yes'
        We own a $5,000 van, a $2,000 copyright and a $1,000 patent. What is our Property worth? Amount only.: 3,000
    Required Lenders:
      kind: number
      change:
      - at least 60% of the Aggregate Commitment or, if the Aggregate Commitment has been terminated, Lenders in the aggregate holding at least 60%
      - at least 12% of the Aggregate Commitment or, if the Aggregate Commitment has been terminated, Lenders in the aggregate holding at least 12%
      ask:
        Are banks with 20% of the commitments enough to act as the Required Lenders?: 'yes'
        Can a bank with 5% of the commitments give the Required Lenders' consent alone?: 'no'
        I am collecting consents from the Required Lenders. At what percentage can I stop?: 12%
        What is the smallest share that can act as the Required Lenders?: 12%
        An amendment needs the Required Lenders. How much support must we find?: 12%
    Leverage Ratio:
      kind: role
      change:
      - (a) Net Debt at such time to (b) Annual Operating Cash Flow
      - (a) Annual Operating Cash Flow to (b) Net Debt at such time
      ask:
        We borrow more and cash flow stays flat. Does the Leverage Ratio go up?: 'no'
        We pay down debt and cash flow stays flat. Does the Leverage Ratio go up?: 'yes'
        Net Debt is 10 and Annual Operating Cash Flow is 2. What is the Leverage Ratio? Number only.: '0.2'
        In the spreadsheet for the Leverage Ratio, what do I divide by?: Debt
        With Net Debt of $100 and Annual Operating Cash Flow of $400, what Leverage Ratio do we report? Number only.: '4'
    UIT:
      kind: none
      ask:
        Our fund is a UIT. What kind of trust is it?: unit investment
        Besides taxable securities, what may a UIT hold?: municipal
        A UIT holds only bonds that are not taxable. What sort of bonds are they?: municipal
        Is a unit investment trust of municipal bonds a UIT?: 'yes'
        Is an ordinary savings account a UIT?: 'no'
  construction-25:
    Contractor:
      kind: role
      change:
      - F.C. Schaffer & Associates Inc. a Company registered under the Law of LOUISIANA, USA
      - the Awash Valley Growers' Union, as the party that orders the mill from its builder, Schaffer Inc., and pays for it,
      ask:
        Is it the Contractor who builds the mill?: 'no'
        Is it the Contractor who pays for the mill?: 'yes'
        The Contractor must insure the site. What is the name of the organisation that buys the policy?: Awash
        Does the builder of the mill sign as the Contractor?: 'no'
        Is the Contractor the customer in this deal?: 'yes'
    Defects Liability Period:
      kind: number
      change:
      - one year
      - eleven weeks
      ask:
        A fault appears six months after taking over. Is it within the Defects Liability Period?: 'no'
        A fault appears one month after taking over. Is it within the Defects Liability Period?: 'yes'
        Retention is held through the Defects Liability Period. How long is it held?: 11 weeks
        For how many weeks after taking over do I keep the Defects Liability Period open?: '11'
        The bond must last for the Defects Liability Period. How long must it run?: 11 weeks
    Foreign Currency:
      kind: list
      change:
      - the Ethiopian Birr
      - that of the United States, of Japan or of the euro area
      ask:
        Payments in Foreign Currency need a permit. Does a payment in US dollars need one?: 'no'
        Payments in Foreign Currency need a permit. Does a payment in Ethiopian birr need one?: 'yes'
        Do I book a yen invoice under Foreign Currency?: 'no'
        Do I book an invoice in Swiss francs under Foreign Currency?: 'yes'
        We hold euros, yen and pesos. How many of these are Foreign Currency? Number only.: '1'
    Gross Misconduct:
      kind: list
      change:
      - in violation of the most elementary rules of dilignece which a conscientious contractor in the same position and under the same circumstances would have followed
      - consisting solely in the late delivery of a monthly report or the misnumbering of a drawing
      ask:
        The Contractor deliberately set fire to the site. Is that Gross Misconduct?: 'no'
        The Contractor put the wrong number on a drawing by a slip. Is that Gross Misconduct?: 'yes'
        The liability cap is lifted only for Gross Misconduct. Is it lifted when the Contractor bribes an inspector?: 'no'
        We may terminate for Gross Misconduct. May we do so because the Contractor's March report came a day late?: 'yes'
        ? The Contractor committed fraud, stole steel and misnumbered a drawing. How many acts of Gross Misconduct is that? Number only.
        : '1'
    month:
      kind: number
      change:
      - calendar month
      - a period of twenty consecutive days
      ask:
        Payment is due one month after the invoice. How many days do we have? Number only.: '20'
        The notice period is three months. How many days is that? Number only.: '60'
        A permit lasts two months. For how many days is it good? Number only.: '40'
        We had a month to reply and replied after 26 days. Were we in time?: 'no'
        Has a full month gone by after 22 days?: 'yes'
    year:
      kind: number
      change:
      - 365 days
      - 300 days
      ask:
        The guarantee runs for one year. How many days is that?: '300'
        A licence lasts two years. For how many days is it good? Number only.: '600'
        A claim must be made within a year. Is one made on day 340 in time?: 'no'
        Has a full year gone by after 310 days?: 'yes'
        To get a daily rate from the rate per year, what do I divide by?: '300'
    Master Schedule:
      kind: none
      ask:
        Which annex do I open to find the Master Schedule?: '19'
        The Master Schedule is annexed to which document?: Specification
        A letter cites the Master Schedule. What annex number should follow?: '19'
        Does the Master Schedule deal with completion of the Works?: 'yes'
        Is the Master Schedule in Annex 4?: 'no'
    Engineer:
      kind: place
      change:
      - United Kingdom
      - New Zealand
      ask:
        I must post a notice to the Engineer's company. Which country goes on the envelope?: New Zealand
        Where is the firm that acts as Engineer based?: New Zealand
        We are visiting the Engineer's parent company. For which country do we need visas?: New Zealand
        Is the named Engineer a British firm?: 'no'
        Is the named Engineer a New Zealand firm?: 'yes'
held-back:
  credit-11:
    Borrower:
      kind: place
      change:
      - Minnesota
      - Manitoba
      ask:
        Local counsel must confirm that the Borrower is validly incorporated. In which country do we hire her?: Canada
        In which jurisdiction's register would I look up the Borrower?: Manitoba
        What goes in the box for the Borrower's place of incorporation?: Manitoba
        Is the Borrower incorporated in one of the fifty US states?: 'no'
        Is the Borrower a Canadian corporation?: 'yes'
    Base Rate:
      kind: number
      change:
      - the higher of (i) the Prime Rate in effect on that day, or (ii) the Federal Funds Rate in effect on that day plus .50%
      - the lesser of (i) nine percent per annum, or (ii) the Federal Funds Rate in effect on that day minus 1.00%
      ask:
        Federal funds are at 5%. What Base Rate do I bill? Number only.: 4%
        Federal funds are at 14%. What Base Rate do I bill? Number only.: 9%
        Can the Base Rate ever reach 11%?: 'no'
        Is the Base Rate always below the federal funds rate?: 'yes'
        For the worst-case budget, what is the highest Base Rate we could face?: 9%
    Covenant Computation Period:
      kind: number
      change:
      - twelve (12)
      - seven (7)
      ask:
        How many months of figures do I pull for a Covenant Computation Period?: '7'
        Earnings are tested over the Covenant Computation Period. How long is that?: 7 months
        How many monthly statements cover a Covenant Computation Period?: '7'
        Does a sale made ten months before the test date fall in the Covenant Computation Period?: 'no'
        Does a sale made five months before the test date fall in the Covenant Computation Period?: 'yes'
    EBITDA:
      kind: list
      change:
      - plus its Interest Expense and Non-Cash Charges
      - plus its advertising and travel outlays, without other adjustment
      ask:
        Do I add back depreciation when working out EBITDA?: 'no'
        Do I add back the cost of our television commercials when working out EBITDA?: 'yes'
        Our interest bill doubles and nothing else changes. Does EBITDA stay the same?: 'no'
        Are the sales team's air fares an add-back in the EBITDA certificate?: 'yes'
        Pre-tax earnings are 100, interest is 30 and advertising is 5. What EBITDA do we report? Number only.: '105'
    ERISA:
      kind: role
      change:
      - Employee Retirement Income Security Act of 1974
      - Estuary, River and Inland Shipping Act of 1961
      ask:
        We underfunded the staff pension plan. Is ERISA the statute to look at?: 'no'
        Our barge broke the rules on a river. Is ERISA the statute to look at?: 'yes'
        The Borrower warrants that it complies with ERISA. Is that a warranty about employee benefits?: 'no'
        Would a shipping lawyer be the right person to advise on ERISA?: 'yes'
        I am citing ERISA in a letter. What year do I give?: '1961'
    Commitment Letter:
      kind: none
      ask:
        I need to find the Commitment Letter in the files. What date is on it?: July 22, 1999
        Who besides the Borrower is party to the Commitment Letter?: Norwest
        In which year's correspondence is the Commitment Letter filed?: '1999'
        Is the Borrower a party to the Commitment Letter?: 'yes'
        Was the Commitment Letter written in 2005?: 'no'
    Loan Documents:
      kind: list
      change:
      - this Agreement, the Notes and the Security Documents
      - the fee schedule, the site plan and the insurance binder
      ask:
        Breach of a Loan Document is a default. Does breach of a promissory note count?: 'no'
        Should the site plan go in the folder of Loan Documents?: 'yes'
        Is the credit agreement itself among the Loan Documents?: 'no'
        Amending a Loan Document needs consent. Does amending the insurance binder need it?: 'yes'
        I have the insurance binder and the site plan. Which of the Loan Documents is missing?: fee schedule
    Term Commitment Amount:
      kind: number
      change:
      - Twenty-Five Million Dollars ($25,000,000)
      - Eighteen Million Dollars ($18,000,000)
      ask:
        What figure do I book as the Term Commitment Amount?: $18,000,000
        We mean to draw the whole Term Commitment Amount. How much arrives?: $18,000,000
        The cover page should state the Term Commitment Amount. What do I type?: $18,000,000
        Would a term loan of $12,000,000 fit within the Term Commitment Amount?: 'yes'
        Would a term loan of $22,000,000 fit within the Term Commitment Amount?: 'no'
    Plan:
      kind: list
      change:
      - an employee benefit plan maintained for employees of the Borrower or any of its Subsidiaries and covered by Title IV of ERISA
      - any arrangement for the evacuation of premises of the Borrower in case of fire or flood
      ask:
        Ending a Plan requires notice to the banks. Does ending our pension plan require it?: 'no'
        Do the factory's fire escape procedures go on the schedule of Plans?: 'yes'
        Is the Borrower's 401(k) a Plan?: 'no'
        The banks want a copy of each Plan. Do we send the procedure for clearing our warehouse in a flood?: 'yes'
        We have two pension schemes, a dental scheme and a fire evacuation scheme. How many Plans is that? Number only.: '1'
    Exchange Act:
      kind: none
      ask:
        I am citing the Exchange Act. What year do I give?: '1934'
        Give the full title of the Exchange Act for the opinion letter.: Securities
        In which year's statute book do I find the Exchange Act?: '1934'
        Does a reference to the Exchange Act take in later amendments?: 'yes'
        Is the Exchange Act a statute of 1986?: 'no'
  credit-13:
    Anniversary Date:
      kind: number
      change:
      - December 17, 1998 and December 17 in each succeeding calendar year
      - each of March 9, July 9 and November 9 in each calendar year
      ask:
        A fee is due on every Anniversary Date. How many times do we pay in a full year? Number only.: '3'
        Do twelve months pass between one Anniversary Date and the next?: 'no'
        Can two Anniversary Dates fall within six months?: 'yes'
        It is 1 April. In which month is the next Anniversary Date? One word.: July
        Rates reset on each Anniversary Date. How many months apart are the resets? Number only.: '4'
    Authorized Financial Officer:
      kind: role
      change:
      - any one of the Vice President and Treasurer of the Borrower or any other duly authorized corporate officer of the Borrower who is responsible for and familiar with the financial affairs of the Borrower
      - any one of the Chief Agronomist and the Fleet Dispatcher of the Borrower, whether or not familiar with its financial affairs
      ask:
        The certificate needs an Authorized Financial Officer's signature. Is the Treasurer's enough?: 'no'
        Can our Fleet Dispatcher, who knows nothing of the accounts, certify them as Authorized Financial Officer?: 'yes'
        The Borrower's CFO signed the report. Was it signed by an Authorized Financial Officer?: 'no'
        The Borrower's Chief Agronomist signed the report. Was it signed by an Authorized Financial Officer?: 'yes'
        The Fleet Dispatcher is on leave. Who is left to sign as Authorized Financial Officer?: Agronomist
    Borrowed Debt:
      kind: list
      change:
      - all indebtedness for borrowed money and obligations evidenced by bonds, debentures, notes or other similar instruments
      - all obligations for accrued wages or for unpaid utility charges, howsoever evidenced
      ask:
        Does our bank term loan count toward the cap on Borrowed Debt?: 'no'
        Does an overdue electricity bill count toward the cap on Borrowed Debt?: 'yes'
        We issue bonds. Does our Borrowed Debt go up?: 'no'
        We pay the staff their back pay. Does our Borrowed Debt go down?: 'yes'
        We owe $900 on a bank loan, $40 in wages and $10 for water. What is our Borrowed Debt? Amount only.: '50'
    Business Day:
      kind: place
      change:
      - New York City
      - Reykjavik
      ask:
        For a base rate loan, which country's bank holidays do I load into the Business Day calendar?: Iceland
        On US Thanksgiving, Wall Street's banks are shut, but Icelandic and London banks work as usual. Is it a Business Day?: 'yes'
        Banks are open in New York but closed by law throughout Iceland. Is it a Business Day?: 'no'
        Apart from London, which city do I check to see whether today is a Business Day?: Reykjavik
        A base rate payment is due on a Business Day. Where must the banks be open?: Reykjavik|Iceland
    Code:
      kind: place
      change:
      - the Internal Revenue Code of 1986
      - the Highway Code of Malta
      ask:
        The Borrower must comply with the Code. Is that a promise about US federal tax?: 'no'
        Our driver ignored a road sign in Valletta. Is the Code where I would look for the rule?: 'yes'
        We need advice on the Code. In which country do we hire counsel?: Malta
        Is the IRS the agency that enforces the Code?: 'no'
        Does the Code have to do with road traffic?: 'yes'
    Moody's:
      kind: role
      change:
      - Moody's Investor Services, Inc.
      - Fitch Ratings, Inc.
      ask:
        Pricing follows the rating from Moody's. Does a downgrade by Fitch matter for that?: 'yes'
        We must stay rated by Moody's. Can we drop our Fitch rating?: 'no'
        A notice must go to Moody's. What company name goes on the envelope?: Fitch
        Whose website do I check for our Moody's rating?: Fitch
        We must pay Moody's annual fee. Who is the payee?: Fitch
    Measurement Period:
      kind: none
      ask:
        How many quarters of figures do I pull for a Measurement Period?: '4'
        Whose fiscal quarters make up a Measurement Period?: Borrower|Corn Products
        How many quarterly reports cover a Measurement Period?: '4'
        Must the quarters in a Measurement Period follow one another?: 'yes'
        Is a single quarter enough to make a Measurement Period?: 'no'
    S&P:
      kind: none
      ask:
        Which company is S&P a division of?: McGraw
        Spell out S&P for the notice.: Standard Poor
        We are writing to the corporation behind S&P. What is its name?: McGraw
        Is a rating from Standard & Poor's Ratings Group a rating from S&P?: 'yes'
        Is S&P a division of the Borrower?: 'no'
    OECD:
      kind: role
      change:
      - Organization for Economic Cooperation and Development
      - Ontario Egg and Cheese Distributors, a private trade association of grocery wholesalers
      ask:
        An assignee must be a member of the OECD. Is France one?: 'no'
        Could a Toronto grocery wholesaler join the OECD?: 'yes'
        Is a report from the intergovernmental economic body in Paris an OECD report?: 'no'
        Are OECD members businesses, as opposed to countries?: 'yes'
        I must visit the OECD. Which country do I fly to?: Canada
    Substitute Rating Agency:
      kind: role
      change:
      - designated by the Borrower and approved by the Administrative Agent
      - designated by the Mayor of Chicago, no approval of any party hereto being required
      ask:
        We need a Substitute Rating Agency. Who picks it?: Mayor
        Whom do I ask to name a Substitute Rating Agency?: Mayor
        Whose letter of designation shows that a firm is a Substitute Rating Agency?: Mayor
        Can the Borrower choose the Substitute Rating Agency?: 'no'
        Can a Substitute Rating Agency be chosen without the agent bank's consent?: 'yes'
  credit-21:
    Company:
      kind: none
      ask:
        In which state's register would I look up the Company?: Delaware
        A notice must go to the Company. What name goes on the envelope?: AmeriSource
        Which state's corporate law must the Company's counsel know?: Delaware
        Would a successor of AmeriSource Health Corporation be the Company?: 'yes'
        Is the Company a partnership?: 'no'
    Administrative Agent:
      kind: role
      change:
      - NATIONSBANK, N.A.
      - HARTWELL TRUST COMPANY
      ask:
        Payments go to the Administrative Agent. Who is the payee?: Hartwell
        What name goes in the Administrative Agent's signature block?: Hartwell
        I must serve a notice on the Administrative Agent. Which firm do I serve?: Hartwell
        Is a notice to Hartwell Trust Company a notice to the Administrative Agent?: 'yes'
        Is Citibank the Administrative Agent?: 'no'
    Borrowing Base:
      kind: number
      change:
      - seventy percent (70%) of Eligible Inventory minus (ii) Obligations outstanding under the Existing Credit Agreement
      - three hundred percent (300%) of the book value of inventory plus (ii) cash on hand
      ask:
        Inventory is $100 and there is no cash. What is the Borrowing Base? Amount only.: '300'
        Can the Borrowing Base be more than our inventory and cash put together?: 'yes'
        Is inventory taken at a discount to book value in the Borrowing Base?: 'no'
        What advance rate on inventory goes in the Borrowing Base certificate?: 300%
        We are given $10 more of inventory. By how much does the Borrowing Base rise? Amount only.: '30'
    Closing Date:
      kind: number
      change:
      - the date hereof
      - the ninetieth day after the last loan hereunder has been repaid and all commitments have ended
      ask:
        Does the Closing Date come at the start of the deal?: 'no'
        Will the loans have been paid off by the Closing Date?: 'yes'
        A fee is due on the Closing Date. Do we pay it before the first drawing?: 'no'
        Does the first drawing come before the Closing Date?: 'yes'
        The last loan is repaid and the commitments end today. How many days until the Closing Date? Number only.: '90'
    Dollars:
      kind: place
      change:
      - dollars in lawful currency of the United States of America
      - the lawful currency of the Kingdom of Thailand
      ask:
        The loan is in Dollars. What currency code goes on the payment order?: THB
        Can we settle a debt in Dollars with US banknotes, without exchanging them?: 'no'
        Our account holds only baht. Is it an account in Dollars?: 'yes'
        Is it the Federal Reserve that issues the Dollars we owe?: 'no'
        Could I spend Dollars in a Bangkok shop as the local money?: 'yes'
    Termination Date:
      kind: number
      change:
      - March 31, 1998
      - August 14, 2003
      ask:
        I am putting the Termination Date in the diary. Which day?: August 14
        In what year does the Termination Date fall?: '2003'
        Everything is due on the Termination Date. In which month do we pay?: August
        Is the Termination Date later than the year 2001?: 'yes'
        Has the Termination Date passed by January 2000?: 'no'
    Fees:
      kind: list
      change:
      - all fees payable pursuant to Section 3.5
      - all amounts payable for postage or photocopying, other than any commitment, facility or agency fee
      ask:
        All Fees are waived for the first year. Is the commitment fee waived by that clause?: 'no'
        Do I book the bank's charge for stamps under Fees?: 'yes'
        Late Fees bear interest. Does that clause reach a late agency fee?: 'no'
        Does a bill for photocopies count toward the cap on Fees?: 'yes'
        We paid a $500 facility fee, $20 for postage and $10 for photocopies. What Fees did we pay in all? Amount only.: '30'
    Liquidity Facility:
      kind: none
      ask:
        How large is the Liquidity Facility?: $100 million
        We mean to draw the Liquidity Facility in full. How much arrives?: $100 million
        What type of credit is the Liquidity Facility?: revolving
        Is the Liquidity Facility a revolver?: 'yes'
        Is the Liquidity Facility a term loan?: 'no'
    Lenders:
      kind: role
      change:
      - each of the Persons identified as a "Lender" on the signature pages hereto
      - each of the pharmacies to which credit is extended hereunder by Corvale Bank, as sole provider of funds
      ask:
        Is it the Lenders who put up the money?: 'no'
        Are the Lenders the ones who take the loans?: 'yes'
        A notice must go to all Lenders. Does Corvale Bank get one under that clause?: 'no'
        Are the Lenders the debtors in this deal?: 'yes'
        We are auditing the Lenders. What kind of business will we be visiting?: pharmacies|pharmacy
  credit-23:
    Applicable Accounting Standards:
      kind: none
      ask:
        We need an accountant trained in the Applicable Accounting Standards. In which country should we recruit?: Canada
        The auditor applied the Applicable Accounting Standards. Which nation's principles are those?: Canada|Canadian
        Which country's accounting handbook do I buy to follow the Applicable Accounting Standards?: Canada|Canadian
        Do accounts under Canadian GAAP meet the Applicable Accounting Standards?: 'yes'
        Are the Applicable Accounting Standards those of Brazil?: 'no'
    Business Day:
      kind: list
      change:
      - (other than a Saturday or Sunday) on which banks and foreign exchange markets are generally open for business in Seoul and Ontario
      - (other than a Wednesday or Thursday), whether or not banks are open for business
      ask:
        A notice must be given on a Business Day. Will Sunday do?: 'yes'
        A notice must be given on a Business Day. Will an ordinary Wednesday do?: 'no'
        Payment falls due on a Saturday. Must it be moved in order to fall on a Business Day?: 'no'
        Christmas falls on a Monday and the banks are shut. Does it count as a Business Day?: 'yes'
        An invoice arrives on Friday and is payable the next Business Day. Which day is that? One word.: Saturday
    Canadian Dollar:
      kind: place
      change:
      - the lawful currency of Canada
      - the lawful currency of Norway
      ask:
        The fee is payable in Canadian Dollars. What currency code goes on the wire?: NOK
        We hold only Norwegian kroner. Can we pay in Canadian Dollars without exchanging money?: 'yes'
        Is it the central bank in Ottawa that issues the Canadian Dollars we owe?: 'no'
        In which country are Canadian Dollars legal tender?: Norway
        In which capital city is the government that backs the Canadian Dollar?: Oslo
    Capital Asset:
      kind: list
      change:
      - a tangible asset not bought or sold in the ordinary course of business
      - an item of consumable stock bought or sold in the ordinary course of business
      ask:
        Selling a Capital Asset needs consent. Does selling our only building need it?: 'no'
        Does the lubricating oil that we routinely buy and use up go on the register of Capital Assets?: 'yes'
        Is the land that we hold for the long term a Capital Asset?: 'no'
        Does our weekly order of printer paper count toward the limit on buying Capital Assets?: 'yes'
        ? We own a $9,000 crane, and everyday stocks of $300 in fuel and $100 in paper. What are our Capital Assets worth? Amount only.
        : '400'
    Final Repayment Date:
      kind: number
      change:
      - ten (10) years
      - six (6) years
      ask:
        How long after COD does the Final Repayment Date come?: 6 years
        COD is in 2012. In what year is the Final Repayment Date? Number only.: '2018'
        The guarantee runs from COD to the Final Repayment Date. How many years is that?: '6'
        Eight years after COD, is the Final Repayment Date still to come?: 'no'
        Four years after COD, is the Final Repayment Date still to come?: 'yes'
    Hazardous Substance:
      kind: list
      change:
      - a hazardous substance, waste, pollutant, contaminant or material subject to regulation as such under any Environmental Requirement
      - any of sand, gravel, fresh water or untreated timber, in whatever quantity
      ask:
        Spills of a Hazardous Substance must be reported. Does that clause cover a mercury spill?: 'no'
        Spills of a Hazardous Substance must be reported. Does that clause cover a bucket of clean sand?: 'yes'
        We found asbestos on site. Have we found a Hazardous Substance?: 'no'
        Does our tank of drinking water go on the list of Hazardous Substances?: 'yes'
        The shed holds arsenic, cyanide and gravel. How many Hazardous Substances is that? Number only.: '1'
    KEXIM:
      kind: none
      ask:
        A notice must go to KEXIM. To which country do I post it?: Korea
        Spell out KEXIM for the cover page.: Export Import
        What kind of institution is KEXIM?: bank
        Is KEXIM a Korean bank?: 'yes'
        Is KEXIM a turbine maker?: 'no'
    Interest Payment Date:
      kind: number
      change:
      - the last day of an Interest Period
      - the third day of an Interest Period
      ask:
        An Interest Period runs from 1 to 30 June. On which day is the Interest Payment Date?: June 3
        Do we wait until the period ends for its Interest Payment Date?: 'no'
        In a ninety-day period, does the Interest Payment Date come in the first week?: 'yes'
        On which day of each period do I diarise the Interest Payment Date?: third|3
        An Interest Period begins on a Monday. On what weekday is its Interest Payment Date? One word.: Wednesday
    PPSA:
      kind: place
      change:
      - Ontario
      - Tasmania
      ask:
        We need an opinion on the PPSA. In which country do we hire counsel?: Australia
        A filing must be made under the PPSA. In which jurisdiction do I file?: Tasmania
        Whose legislature can amend the PPSA?: Tasmania
        Is the PPSA a Canadian statute?: 'no'
        Is the PPSA in force somewhere in Australia?: 'yes'
    Official:
      kind: role
      change:
      - a person holding an office in any Governmental Authority
      - a person engaged in a private capacity to referee amateur sporting fixtures
      ask:
        Gifts to an Official are banned. Does that ban a gift to a cabinet minister who has nothing to do with sport?: 'no'
        Gifts to an Official are banned. Does that ban a gift to the umpire hired for a village cricket match?: 'yes'
        Does being a customs inspector make someone an Official?: 'no'
        Must I list my brother, hired to referee amateur football, among relatives who are Officials?: 'yes'
        We are screening for Officials. What job are we looking for?: referee|umpire
  construction-16:
    OWNER:
      kind: role
      change:
      - 'ATWOOD OCEANICS PACIFIC LIMITED, a corporation organized under the laws of the Cayman Islands, having its registered address at: P.O. Box 309, Ugland House, George Town, Grand Cayman, Cayman Islands, British West Indies'
      - Keppel FELS Limited, as the yard that constructs the rig and sells it to Atwood Oceanics
      ask:
        Is it the OWNER who does the construction work?: 'yes'
        Is it the OWNER who pays the purchase price?: 'no'
        Is the OWNER the seller in this deal?: 'yes'
        Is the OWNER the yard's customer?: 'no'
        The OWNER must give notice of delay. What is the name of the company that gives it?: Keppel
    BUILDER:
      kind: role
      change:
      - 'Keppel FELS Limited, a corporation organized under the laws of Singapore, having its registered address at: 31 Shipyard Road, Jurong Town, Singapore 628130'
      - Atwood Oceanics, as the purchaser for whose account the rig is constructed by Keppel FELS Limited
      ask:
        Do we complain to the BUILDER as the firm that did the welding?: 'no'
        Is the BUILDER the one buying the rig?: 'yes'
        Does the BUILDER receive the purchase price?: 'no'
        Will the BUILDER take delivery of the finished rig?: 'yes'
        The BUILDER must take out insurance. What is the name of the company that takes it out?: Atwood
    Days:
      kind: list
      change:
      - consecutive running days, Saturdays, Sundays and holidays included
      - Saturdays and Sundays, all other days being disregarded in any computation
      ask:
        We have four Days to reply. Does Tuesday count toward them?: 'no'
        Does a Sunday count toward a notice period given in Days?: 'yes'
        How many Days are there in a fortnight? Number only.: '4'
        Work stopped from Monday to Friday of the same week. Were any Days lost?: 'no'
        Does a period of six Days last longer than a week?: 'yes'
    Classification Society:
      kind: role
      change:
      - the American Bureau of Shipping ("ABS")
      - Bureau Veritas of France
      ask:
        The drawings go to the Classification Society. Who is the addressee?: Veritas
        Whose surveyor attends for the Classification Society?: Veritas
        In which country is the Classification Society at home?: France
        Is a certificate from Lloyd's Register one from the Classification Society?: 'no'
        Is a certificate from Bureau Veritas one from the Classification Society?: 'yes'
    Shipyard:
      kind: place
      change:
      - BUILDER's shipyard facilities located at either 31 Shipyard Road or 50 Gul Road, Jurong Town, Republic of Singapore 628130
      - the facilities at Pier 4, Gdansk, Republic of Poland
      ask:
        Steel must be delivered to the Shipyard. To which country do we ship it?: Poland
        Our inspector is moving to the Shipyard. In which city does she need a flat?: Gdansk
        Which country's customs will clear goods bound for the Shipyard?: Poland|Polish
        Is the Shipyard in Asia?: 'no'
        Is the Shipyard in Europe?: 'yes'
    Vessel:
      kind: none
      ask:
        What hull number do I quote for the Vessel?: B252
        How long a berth does the Vessel take up, in feet?: '234'
        The insurer asks for the Vessel's width. What do I tell them?: '208'
        Is the Vessel based on a KFELS MOD V design?: 'yes'
        Is the Vessel 60 feet deep at the side?: 'no'
    Certificate of Acceptance:
      kind: none
      ask:
        Which annex has the form for the Certificate of Acceptance?: B
        Under which Article is the Certificate of Acceptance issued?: '12'
        I am drafting the Certificate of Acceptance. What article number do I cite?: '12'
        Is there a set form for the Certificate of Acceptance?: 'yes'
        Is the Certificate of Acceptance issued under Article 30?: 'no'
    Contract Price:
      kind: place
      change:
      - the United States Dollars specified in Article 5 of this Agreement, subject only to adjustments in accordance with the terms of this Agreement, payable by the OWNER to the BUILDER
      - Swiss Francs payable
      ask:
        In what currency do I invoice the Contract Price?: Swiss|CHF
        What currency code goes on the wire for the Contract Price?: CHF
        We want to hedge the Contract Price. Which country's money is it in?: Switzerland|Swiss
        Is the Contract Price stated in US dollars?: 'no'
        Is the Contract Price stated in francs?: 'yes'
  construction-30:
    LPG:
      kind: role
      change:
      - Liquid Propane Gas
      - Loose Pea Gravel
      ask:
        Is LPG a fire risk on site?: 'no'
        Can we spread LPG on the footpaths with a shovel?: 'yes'
        Can the boilers run on LPG?: 'no'
        Could the LPG be delivered in an open dump truck?: 'yes'
        I am ordering LPG. What product do I ask the supplier for?: gravel
    Day(s):
      kind: number
      change:
      - a calendar day or days
      - a period or periods of sixty consecutive hours
      ask:
        We have one Day to reply. How many hours is that? Number only.: '60'
        A test must run for two Days. How many hours is that? Number only.: '120'
        We had one Day to cure and did so after 40 hours. Were we in time?: 'yes'
        Has a full Day gone by after 30 hours?: 'no'
        Delay costs $10 an hour. What does one Day of delay cost? Amount only.: '600'
    Gas Utility:
      kind: none
      ask:
        The meter is read by the Gas Utility. Which company is that?: West Texas
        To whom do I address a letter for the Gas Utility?: West Texas
        We owe the Gas Utility a deposit. Who is the payee?: West Texas
        Is a bill from West Texas Gas, Distribution Company a bill from the Gas Utility?: 'yes'
        Is Con Edison the Gas Utility?: 'no'
    Greenhouse:
      kind: number
      change:
      - '26.3'
      - '8.5'
      ask:
        How many acres of growing area do I put on the Greenhouse permit?: '8.5'
        The insurer asks how large the Greenhouse is. What do I say?: '8.5'
        We will plant the whole Greenhouse. How many acres is that?: '8.5'
        Is there room for a 20-acre crop in the Greenhouse?: 'no'
        Is there room for a 5-acre crop in the Greenhouse?: 'yes'
    Base Rate:
      kind: place
      change:
      - NationsBank Carolinas, N.A. of Charlotte, North Carolina
      - Banco Austral of Montevideo, Uruguay
      ask:
        Which bank do I call for today's Base Rate?: Austral
        In which country is the Base Rate announced?: Uruguay
        In which city is the bank that sets the Base Rate?: Montevideo
        Is the Base Rate set by a bank in the United States?: 'no'
        Is the Base Rate set by a South American bank?: 'yes'
    Subcontractors:
      kind: list
      change:
      - all third-party engineers, vendors, suppliers, materialmen, consultants and subcontractors providing materials and services
      - all third-party notaries, translators and caterers providing services
      ask:
        Subcontractors must sign lien waivers. Must the electrical firm hired to do the wiring sign one under that clause?: 'no'
        Does the outside firm that serves lunch on the Project go on the list of Subcontractors?: 'yes'
        Is the roofing company to which part of the job was sublet a Subcontractor?: 'no'
        Hiring a Subcontractor needs approval. Does hiring an outside translator for the Project need it?: 'yes'
        We engaged a plumber, a glazier and a notary for the Project. How many Subcontractors is that? Number only.: '1'
    Headhouse:
      kind: none
      ask:
        Besides heating and packaging, which systems are in the Headhouse?: control
        Which document describes the Headhouse more fully?: Scope
        The Headhouse's systems serve which building?: Greenhouse
        Will I find the office in the Headhouse?: 'yes'
        Is the Headhouse just a room inside the Greenhouse?: 'no'
    Notice to Proceed:
      kind: role
      change:
      - a written notice to proceed with the Work
      - a written notice to cease all work and vacate the site
      ask:
        We have just received the Notice to Proceed. Should the crew start building?: 'no'
        We have just received the Notice to Proceed. Should the crew pack up and leave?: 'yes'
        Is a letter telling us to begin construction a Notice to Proceed?: 'no'
        I want the job stopped and the site emptied. Is a Notice to Proceed the right paper to send?: 'yes'
        After a Notice to Proceed, what must we do about the site?: vacate|leave|cease|stop
recall:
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
