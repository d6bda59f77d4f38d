"""A vector store and its retriever. Needs `hardwon[langchain]`."""

from hardwon.adapters.langchain import HardwonVectorStore

with HardwonVectorStore("langchain.db") as store:
    store.add_texts(
        ["Refunds take five days.", "Parcels ship on Mondays.", "Invoices go out monthly."],
        [{"team": "billing"}, {"team": "shipping"}, {"team": "billing"}],
        ids=["refunds", "parcels", "invoices"],
    )
    retriever = store.as_retriever(search_kwargs={"k": 1, "filter": {"team": "billing"}})
    print(retriever.invoke("When do I get my money back?")[0].page_content)
