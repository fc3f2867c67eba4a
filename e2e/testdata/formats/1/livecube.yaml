timezone: Asia/Shanghai
tenant: shop
streams:
  orders:
    time: at
    key: [id]
    version: version
    fields: {at: timestamp, id: string, version: int, shop: string, buyer: string, amount: decimal(2), weight: float, gift: bool, tags: "string[]"}
  visits:
    time: at
    fields: {at: timestamp, shop: string, page: string, visitor: string, seconds: int}
lookups:
  shops: {topic: shops, key: id, fields: {id: string, city: string}}
cubes:
  sales:
    stream: orders
    joins: {store: {lookup: shops, using: shop}}
    dimensions: {shop: shop, gift: gift, city: store.city}
    measures:
      revenue: sum(amount)
      orders: count(*)
      buyers: count(distinct buyer)
      largest: max(amount)
      kilos: sum(weight)
      first_buyer: min(buyer)
      tagged: count(tags)
    cuboids: ["rollup(shop, gift)"]
  traffic:
    stream: visits
    dimensions: {shop: shop, page: page}
    measures: {views: count(*), visitors: count(distinct visitor), dwell: sum(seconds)}
    cuboids: ["rollup(shop, page)"]
